package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	_ "time/tzdata" // conditions name time zones, also in an image that has no zone files

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

const (
	maxConditionLength = 4096
	// maxConditionCost is in CEL's units: about one for each operation.
	maxConditionCost = 20_000
)

// variable is a name that conditions see. Each field of request and caller is
// declared on its own, so that it has a type and a misspelt one does not compile.
type variable struct {
	kind *cel.Type
	// chosen marks what varies between one caller's requests for one service.
	chosen bool
	value  func(*facts) any
}

var jsonObject = cel.MapType(cel.StringType, cel.DynType)

var variables = map[string]variable{
	"request.service":        {cel.StringType, false, func(f *facts) any { return f.Service }},
	"request.classification": {cel.StringType, false, func(f *facts) any { return string(f.Classification) }},
	"request.identity":       {cel.StringType, true, func(f *facts) any { return f.Identity }},
	"request.scopes":         {cel.ListType(cel.StringType), true, func(f *facts) any { return f.Scopes }},
	"request.lifetime":       {cel.IntType, true, func(f *facts) any { return int64(math.Ceil(f.Lifetime.Seconds())) }},
	"request.depth":          {cel.IntType, true, func(f *facts) any { return f.Depth }},
	"request.context":        {jsonObject, true, func(f *facts) any { return decodeOnce(&f.context, f.Context) }},
	"caller.consumer":        {cel.StringType, false, func(f *facts) any { return f.Caller.Consumer }},
	"caller.subject":         {cel.StringType, false, func(f *facts) any { return f.Caller.Subject }},
	"caller.self":            {cel.StringType, false, func(f *facts) any { return f.Self }},
	"caller.claims":          {jsonObject, false, func(f *facts) any { return decodeOnce(&f.claims, f.Caller.Claims) }},
	"agent":                  {cel.MapType(cel.StringType, cel.StringType), true, func(f *facts) any { return f.Agent }},
	"now":                    {cel.TimestampType, false, func(f *facts) any { return f.Now }},
}

// facts shows a request to CEL, decoding its JSON only if a condition reads it.
type facts struct {
	Request
	context, claims ref.Val
}

func (f *facts) ResolveName(name string) (any, bool) {
	v, ok := variables[name]
	if !ok {
		return nil, false
	}
	return v.value(f), true
}

func (*facts) Parent() cel.Activation { return nil }

func decodeOnce(decoded *ref.Val, text json.RawMessage) ref.Val {
	if *decoded == nil {
		var object map[string]any
		if len(text) > 0 && json.Unmarshal(text, &object) != nil {
			return types.NewErr("not a JSON object")
		}
		*decoded = types.DefaultTypeAdapter.NativeToValue(object)
	}
	return *decoded
}

// environment is built on first use, so that a policy without conditions starts faster.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.ParserExpressionSizeLimit(maxConditionLength),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(),
	}
	for name, v := range variables {
		options = append(options, cel.Variable(name, v.kind))
	}
	return cel.NewEnv(options...)
})

// condition is a compiled "when". A nil one always holds.
type condition struct{ program cel.Program }

// conditions compiles each text once, however many grants repeat it.
type conditions map[string]*condition

func (c conditions) compile(text string) (*condition, error) {
	if known := c[text]; known != nil {
		return known, nil
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	if kind := checked.OutputType(); !kind.IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("a condition must be true or false, and this is %s; compare it with something", kind)
	}
	program, err := env.Program(checked, cel.CostLimit(maxConditionCost), cel.EvalOptions(cel.OptPartialEval))
	if err != nil {
		return nil, err
	}
	c[text] = &condition{program}
	return c[text], nil
}

func firstIssue(issues *cel.Issues) error {
	issue := issues.Errors()[0]
	message := strings.TrimSuffix(issue.Message, " (in container '')")
	if column := issue.Location.Column(); column >= 0 {
		message = fmt.Sprintf("%s, at column %d", message, column+1)
	}
	if strings.HasPrefix(message, "undeclared reference") && !strings.Contains(message, "did you mean") {
		message += "; the variables are " + strings.Join(slices.Sorted(maps.Keys(variables)), ", ")
	}
	return errors.New(message)
}

func (c *condition) eval(f *facts) (bool, error) {
	if c == nil {
		return true, nil
	}
	result, _, err := c.program.Eval(f)
	return result == types.True, err
}

// foresee evaluates the condition without what the caller has yet to choose.
// It is known when no choice could change it.
func (c *condition) foresee(f *facts) (holds, known bool) {
	if c == nil {
		return true, true
	}
	var unknowns []*cel.AttributePatternType
	for name, v := range variables {
		if v.chosen {
			unknowns = append(unknowns, cel.AttributePattern(name))
		}
	}
	partial, err := cel.PartialVars(f, unknowns...)
	if err != nil {
		return false, true
	}
	result, _, _ := c.program.Eval(partial)
	return result == types.True, !types.IsUnknown(result)
}
