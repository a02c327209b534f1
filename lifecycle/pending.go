package lifecycle

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/purvey/purvey/lifecycle/state"
)

// This file gives meaning to a [state.Pending]. One that has been handed out is
// never changed: each function returns another.

// newMark returns a digest of text under a salt of its own. It outlives an
// object and its address, so neither of those can be the salt.
func newMark(text string) string { return saltedMark(rand.Text(), text) }

func saltedMark(salt, text string) string {
	return fmt.Sprintf("%s:%x", salt, sha256.Sum256([]byte(salt+text)))
}

// markOf returns a test for the marks that were made of text.
func markOf(text string) func(mark string) bool {
	return func(mark string) bool {
		salt, _, _ := strings.Cut(mark, ":")
		return mark == saltedMark(salt, text)
	}
}

// A guardedStep is what Begun keeps of a step. It leaves out the rest, which
// may be mended after a failure.
type guardedStep struct {
	number int
	guard  string // with the machine on which it looks
	dir    string
}

func (g guardedStep) entry() string {
	return fmt.Sprintf("%d %s %s", g.number, newMark(g.guard), newMark(g.dir))
}

// match reports whether entry may be of this step, and with what number it
// began. Either its number or its directory may have been edited since.
func (g guardedStep) match(entry string) (number int, ok bool) {
	var guard, dir string
	_, err := fmt.Sscan(entry, &number, &guard, &dir)
	return number, err == nil && markOf(g.guard)(guard) && (number == g.number || markOf(g.dir)(dir))
}

func hasBegun(p state.Pending, g guardedStep) bool {
	return slices.ContainsFunc(p.Begun, func(entry string) bool {
		_, ok := g.match(entry)
		return ok
	})
}

func withBegun(p state.Pending, g guardedStep) state.Pending {
	p = withoutBegun(p, g, g.number)
	if !hasBegun(p, g) {
		p.Begun = append(p.Begun, g.entry())
	}
	return p
}

// withoutBegun keeps an entry whose number is above last. That may be of a
// later step with the same guard, which has yet to succeed.
func withoutBegun(p state.Pending, g guardedStep, last int) state.Pending {
	p.Begun = slices.DeleteFunc(slices.Clone(p.Begun), func(entry string) bool {
		number, ok := g.match(entry)
		return ok && number <= last
	})
	return p
}

// followers are the IfChanged steps of a list, as one pass over it sees them. A
// change is owed to the followers of the pass that made it, and stays so through
// passes of other kinds.
type followers struct {
	steps []Step
	pass  selection
	of    map[string][]int // their indexes, in any pass, by the name that they watch
}

func followersIn(steps []Step, s selection) followers {
	f := followers{steps: steps, pass: s, of: map[string][]int{}}
	for i := range steps {
		for _, name := range steps[i].IfChanged {
			f.of[name] = append(f.of[name], i)
		}
	}
	return f
}

func (f followers) inPass(index int) bool { return f.pass.includes(&f.steps[index]) }

// watch reports whether a step of this pass follows the one called name.
func (f followers) watch(name string) bool { return slices.ContainsFunc(f.of[name], f.inPass) }

// exemption stands among a change's answers for all steps of one When, to which
// the change is not owed.
func exemption(w When) string { return "not " + w.String() }

// withChange makes this pass's followers of the step called name owed.
func (f followers) withChange(p state.Pending, name string) state.Pending {
	return f.withChangeFor(p, name, f.inPass)
}

// withChangeFor makes owed those followers of name that concerned picks by their
// index. The others stay owed if they are.
func (f followers) withChangeFor(p state.Pending, name string, concerned func(index int) bool) state.Pending {
	owed := map[When]bool{}
	for _, i := range f.of[name] {
		when := f.steps[i].When
		owed[when] = owed[when] || concerned(i) || f.owedFor(p, i, name)
	}
	answers := []string{}
	for _, when := range slices.Sorted(maps.Keys(owed)) {
		if !owed[when] {
			answers = append(answers, exemption(when))
		}
	}
	all := map[string][]string{}
	maps.Copy(all, p.Owed)
	all[name] = answers
	p.Owed = all
	return p
}

// adopt makes followers owed for a change under a name that no step watches any
// more. The step may only have been renamed.
func (f followers) adopt(p state.Pending) state.Pending {
	if len(f.of) == 0 {
		return p
	}
	for old, answers := range p.Owed {
		if f.of[old] != nil {
			continue
		}
		concerned := func(index int) bool {
			when := f.steps[index].When
			return !slices.Contains(answers, exemption(when)) && (when != OnDestroy || f.inPass(index))
		}
		for name := range f.of {
			p = f.withChangeFor(p, name, concerned)
		}
		delete(p.Owed, old)
	}
	return p
}

// identity stands for a follower. An edit gives it another, which errs on the
// side of running it again.
func (f followers) identity(index int) string {
	var text strings.Builder
	text.WriteString(f.steps[index].key())
	describeStep(&text, index, &f.steps[index])
	return text.String()
}

func (f followers) owedFor(p state.Pending, index int, name string) bool {
	answers, changed := p.Owed[name]
	if !changed || slices.Contains(answers, exemption(f.steps[index].When)) {
		return false
	}
	return !slices.ContainsFunc(answers, markOf(f.identity(index)))
}

// owed reports whether the step at index has a change to answer.
func (f followers) owed(p state.Pending, index int) bool {
	return slices.ContainsFunc(f.steps[index].IfChanged, func(name string) bool { return f.owedFor(p, index, name) })
}

// answered notes that the step at index has succeeded, and drops the changes
// that no follower of any pass is still owed for.
func (f followers) answered(p state.Pending, index int) state.Pending {
	for _, name := range f.steps[index].IfChanged {
		if !f.owedFor(p, index, name) {
			continue
		}
		p = p.Clone()
		p.Owed[name] = append(p.Owed[name], newMark(f.identity(index)))
		if !slices.ContainsFunc(f.of[name], func(other int) bool { return f.owedFor(p, other, name) }) {
			delete(p.Owed, name)
		}
	}
	if len(p.Owed) == 0 {
		p.Owed = nil
	}
	return p
}

// owedUpdateSteps gives a reason for each update step that is owed.
func owedUpdateSteps(steps []Step, p state.Pending) (reasons []string) {
	if len(p.Owed) == 0 {
		return nil
	}
	updating := selection{when: OnUpdate}
	f := followersIn(steps, updating)
	p = f.adopt(p)
	for i := range steps {
		if updating.includes(&steps[i]) && f.owed(p, i) {
			reasons = append(reasons, fmt.Sprintf("step %d (%s) is owed", i+1, steps[i].name()))
		}
	}
	return reasons
}
