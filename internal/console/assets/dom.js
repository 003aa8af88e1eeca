// Everything on the page is built here, from nodes and text, and never from markup.

// Characters that would hide text or turn it round are spelt out.
const unseen = /(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const spell = (text) => text.replace(unseen, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// fill replaces a node's children. Lists are flattened, and what is falsy is left out.
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean).map((child) => (child instanceof Node ? child : spell(String(child)))));
  return node;
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const node = create(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

// h("a.button", {href}, "Text") makes an element. The attributes are optional.
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);
export const svg = (selector, ...children) => build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

// onSubmit makes a form's handler, which gets the fields by name.
export const onSubmit = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)));
};
