package e2e

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEveryPublicPackageHasACommentAndARunnableExample(t *testing.T) {
	for _, p := range listPackages(t) {
		if p.Name == "main" || len(p.GoFiles) == 0 || slices.Contains(strings.Split(p.ImportPath, "/"), "internal") {
			continue
		}
		isComment := func(file *ast.File) bool { return strings.HasPrefix(file.Doc.Text(), "Package "+p.Name+" ") }
		if !slices.ContainsFunc(parseFiles(t, p.Dir, p.GoFiles), isComment) {
			t.Errorf("%s has no package comment", p.ImportPath)
		}
		examples := doc.Examples(parseFiles(t, p.Dir, slices.Concat(p.TestGoFiles, p.XTestGoFiles))...)
		if !slices.ContainsFunc(examples, func(example *doc.Example) bool { return example.Output != "" }) {
			t.Errorf("%s has no Example with an Output comment", p.ImportPath)
		}
	}
}

func parseFiles(t *testing.T, dir string, names []string) (files []*ast.File) {
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.ParseComments)
		ok(t, err)
		files = append(files, file)
	}
	return files
}
