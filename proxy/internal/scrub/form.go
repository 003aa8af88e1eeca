package scrub

import "github.com/leasegate/leasegate/secret"

type encoding uint8

const (
	plain encoding = iota
	hexadecimal
	base64Standard
	base64URL
)

const formsPerSecret = 8

var alphabets = [...]string{
	hexadecimal:    "0123456789abcdef",
	base64Standard: "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
	base64URL:      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
}

// form is a secret in one encoding. Its characters are worked out when they
// are needed: stored, they would take eleven times the room of the secret.
type form struct {
	secret   secret.Value
	length   int32
	encoding encoding
	// skip is how many of the secret's first bits share a base64 character
	// with whatever came before it. Such characters are not part of the form.
	skip  uint8
	first byte
	// repeats is set if the secret's opening comes again within it.
	repeats bool
}

func appendForms(forms []form, text string) []form {
	value, repeats := secret.New(text), repeatsItself(text)
	add := func(e encoding, skip, length int) {
		f := form{secret: value, encoding: e, skip: uint8(skip), length: int32(length), repeats: repeats}
		f.first = f.at(0)
		forms = append(forms, f)
	}
	add(plain, 0, len(text))
	add(hexadecimal, 0, 2*len(text))
	for _, skip := range []int{0, 2, 4} {
		add(base64Standard, skip, (8*len(text)-skip)/6)
		add(base64URL, skip, (8*len(text)-skip)/6)
	}
	return forms
}

// at returns the form's character i.
func (f *form) at(i int) byte {
	text := f.secret.Reveal()
	switch f.encoding {
	case plain:
		return text[i]
	case hexadecimal:
		return alphabets[hexadecimal][text[i/2]>>(4-i%2*4)&0xf]
	}
	bit := int(f.skip) + 6*i
	pair := uint(text[bit/8])<<8 | uint(text[min(bit/8+1, len(text)-1)])
	return alphabets[f.encoding][pair>>(10-bit%8)&0x3f]
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
