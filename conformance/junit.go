package conformance

import (
	"encoding/xml"
	"fmt"
	"io"
)

type junitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Skipped    int             `xml:"skipped,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value Tier   `xml:"value,attr"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
}

// WriteJUnit writes the report as JUnit XML, with one test suite for each kind of
// check. Whatever neither passed nor failed is skipped.
func (r *Report) WriteJUnit(w io.Writer) error {
	var document struct {
		XMLName xml.Name     `xml:"testsuites"`
		Suites  []junitSuite `xml:"testsuite"`
	}
	for _, kind := range []Kind{Required, Convention, Extension} {
		suite := junitSuite{Name: "crp." + string(kind), Properties: []junitProperty{{"advertised", r.Advertised}, {"earned", r.Earned}}}
		for _, result := range r.Checks {
			if result.Kind == kind {
				suite.add(result)
			}
		}
		document.Suites = append(document.Suites, suite)
	}
	encoded, err := xml.MarshalIndent(document, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, encoded)
	}
	return err
}

func (s *junitSuite) add(result Result) {
	c := junitCase{Class: s.Name, Name: result.ID + ": " + result.Claim}
	if result.Section != "" {
		c.Name += " (section " + result.Section + ")"
	}
	switch result.Status {
	case Passed:
	case Failed:
		c.Failure = &junitMessage{result.Detail}
		s.Failures++
	default:
		c.Skipped = &junitMessage{string(result.Status) + ": " + result.Detail}
		s.Skipped++
	}
	s.Tests++
	s.Cases = append(s.Cases, c)
}
