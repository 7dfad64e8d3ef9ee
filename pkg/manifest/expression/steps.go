package expression

import (
	"fmt"

	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

const (
	// accountName is the variable that holds the account. No expression can name it.
	accountName = "#account"
	// stepBytes is the least that a step is charged.
	stepBytes = 64
	// itemBytes is what a list or a map is charged for each item.
	itemBytes = 16
)

// account adds up what one evaluation is charged.
type account struct {
	meter        *budget.Meter
	spent, limit int
	err          error
}

// accountOf returns the evaluation's account. CEL's planner evaluates constants without one, and gets a small one.
func accountOf(frame *interpreter.ExecutionFrame) *account {
	if found, ok := frame.ResolveName(accountName); ok {
		return found.(*account)
	}
	return &account{limit: 1 << 20}
}

// charge adds bytes to the account. Past the limit it ends the evaluation as CEL's own limit does, with a panic
// that the program recovers. An error value would not do, because || can ignore one.
func (a *account) charge(bytes int) {
	a.spent += min(bytes, a.limit+1)
	if a.spent > a.limit {
		a.err = budget.Exceeded("it reads and builds more than %s", formatBytes(a.limit))
	} else {
		a.err = a.meter.Charge(bytes)
	}
	if a.err != nil {
		panic(interpreter.EvalCancelledError{Cause: interpreter.ContextCancelled, Message: a.err.Error()})
	}
}

// charged wraps each step of a program that can take time or memory. Every round of a loop has at least one.
func (e *environmentWithBindings) charged(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	switch step := step.(type) {
	case interpreter.InterpretableConst:
		return constant{step}, nil
	case interpreter.InterpretableConstructor:
		return literal{step}, nil
	case interpreter.InterpretableCall:
		binding := e.bindings[step.OverloadID()]
		if binding == nil {
			binding = e.bindings[step.Function()]
		}
		equality := step.Function() == operators.Equals || step.Function() == operators.NotEquals
		strict := binding != nil && !binding.NonStrict
		if len(step.Args()) > 0 && (equality || strict) {
			return &call{InterpretableCall: step, binding: binding, arguments: step.Args()}, nil
		}
	}
	return step, nil
}

type constant struct{ interpreter.InterpretableConst }

func (c constant) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	accountOf(frame).charge(itemBytes)
	return c.Value()
}

// literal builds a list or a map.
type literal struct {
	interpreter.InterpretableConstructor
}

func (l literal) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	accountOf(frame).charge(stepBytes + 2*itemBytes*len(l.InitVals()))
	return l.InterpretableConstructor.Exec(frame)
}

// call takes the place of the interpreter's own, which has no hook between evaluating the arguments and using them.
type call struct {
	interpreter.InterpretableCall
	binding   *functions.Overload
	arguments []interpreter.InterpretableV2
}

// Args hides that a pattern is constant, or the planner would replace the call with one that is not charged.
func (c *call) Args() []interpreter.InterpretableV2 {
	if !isPatternFunction(c.Function()) {
		return c.arguments
	}
	hidden := make([]interpreter.InterpretableV2, len(c.arguments))
	for i, argument := range c.arguments {
		hidden[i] = struct{ interpreter.InterpretableV2 }{argument}
	}
	return hidden
}

func (c *call) Eval(variables interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(variables))
}

func (c *call) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	values := make([]ref.Val, len(c.arguments))
	for i, argument := range c.arguments {
		values[i] = argument.Exec(frame)
		if types.IsUnknownOrError(values[i]) {
			return values[i]
		}
	}
	accountOf(frame).chargeCall(c.Function(), values)
	return types.LabelErrNode(c.ID(), c.invoke(values))
}

func (c *call) invoke(values []ref.Val) ref.Val {
	b := c.binding
	switch {
	case c.Function() == operators.Equals:
		return types.Equal(values[0], values[1])
	case c.Function() == operators.NotEquals:
		return types.Bool(types.Equal(values[0], values[1]) != types.True)
	case b.OperandTrait != 0 && !values[0].Type().HasTrait(b.OperandTrait):
		// The binding is not for this type of operand.
	case len(values) == 1 && b.Unary != nil:
		return b.Unary(values[0])
	case len(values) == 2 && b.Binary != nil:
		return b.Binary(values[0], values[1])
	case b.Function != nil:
		return b.Function(values...)
	}
	return types.NewErr("no such overload: %s", c.Function())
}

func formatBytes(bytes int) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}
