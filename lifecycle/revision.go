package lifecycle

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/purvey/purvey/lifecycle/internal/fields"
	"github.com/purvey/purvey/lifecycle/internal/mask"
	"github.com/purvey/purvey/lifecycle/state"
	"github.com/purvey/purvey/provisioner"
)

// revisionPrefix tells a revision from one of format 1.
const revisionPrefix = "2:"

// revisions returns a digest of the create steps among steps[:n], for each n
// from 0 to all of them. The salt keeps a secret in a step from being looked up
// by its digest.
func revisions(salt string, steps []Step) []string {
	digest := sha256.New()
	fmt.Fprintln(digest, "finished", salt)
	all := []string{fmt.Sprintf("%s%x", revisionPrefix, digest.Sum(nil))}
	for i := range steps {
		if steps[i].When.overlaps(OnCreate) {
			describeStep(digest, i, &steps[i])
		}
		all = append(all, fmt.Sprintf("%s%x", revisionPrefix, digest.Sum(nil)))
	}
	return all
}

// describeStep writes what a step does. How it connects and how patient it is
// are left out, since that is what one corrects before resuming.
func describeStep(w io.Writer, index int, s *Step) {
	fmt.Fprintf(w, "\n%d %q %q ", index, []string{s.Revision, s.Creates, s.Unless, s.Capture}, s.IfChanged)
	fields.Describe(w, byValue(s.Provisioner), mayChange(s.Provisioner))
}

// sameFinishedSteps reports whether the steps that a tainted object has behind
// it are still the first of steps.
func sameFinishedSteps(r *state.Record, steps []Step) bool {
	if r.Done > len(steps) {
		return false
	}
	return r.Revision == revisions(r.ID, steps[:r.Done])[r.Done] || r.Revision == format1Revision(r.ID, steps)
}

// callSettings calls Settings, which must be set.
func (s *Step) callSettings(scope Scope) (settings Values, err error) {
	scope, end := scope.checked()
	defer end()
	err = catch(func() error {
		settings = s.Settings(scope)
		return nil
	})
	return settings, err
}

func settingDigest(salt, name string, v Value) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{salt, name, v.Type, v.Text})))
}

// noteSettings puts those of a finished step into r. It leaves out secrets,
// which could be guessed from a digest, and which are rotated without harm.
func noteSettings(r *state.Record, number int, settings Values, secrets *mask.Set) {
	var digests []string
	for name, v := range withSecretsMarked(settings, secrets) {
		if !v.Secret {
			digests = append(digests, settingDigest(r.ID, name, v))
		}
	}
	slices.Sort(digests)
	all := map[int][]string{}
	maps.Copy(all, r.Settings)
	all[number] = digests
	if digests == nil {
		delete(all, number)
	}
	r.Settings = all
}

// checkSettings refuses to resume r if a finished step would now be made from
// other values, and is not going to run again. A step with a value that is
// unknown is left to the apply.
func checkSettings(r *state.Record, steps []Step, updating bool, scope Scope) error {
	for i := range min(r.Done, len(steps)) {
		step, stored := &steps[i], r.Settings[i+1]
		if stored == nil || step.Settings == nil || updating && step.When.overlaps(OnUpdate) {
			continue
		}
		settings, err := step.callSettings(scope)
		if err != nil {
			return &StepError{Number: i + 1, Name: step.name(), Err: err}
		}
		if !mayMatch(stored, r.ID, settings) {
			return cannotResume(fmt.Sprintf("step %d (%s) ran with other values", i+1, step.name()))
		}
	}
	return nil
}

// mayMatch reports whether each of digests may be that of one of settings.
func mayMatch(digests []string, salt string, settings Values) bool {
	present := map[string]bool{}
	for name, v := range settings {
		if v.Unknown {
			return true
		}
		present[settingDigest(salt, name, v)] = true
	}
	return !slices.ContainsFunc(digests, func(digest string) bool { return !present[digest] })
}

func cannotResume(reasons ...string) error {
	return fmt.Errorf("cannot resume: %s; replace it instead", strings.Join(reasons, ", "))
}

// doubtFormat1 notes where the steps of an object of format 1 stopped.
func doubtFormat1(r *state.Record) {
	if r.Tainted && r.Revision != "" && !strings.HasPrefix(r.Revision, revisionPrefix) {
		r.Pending.Doubted = r.Done + 1
	}
}

// format1Revision is the digest in a state of format 1. It covers the whole
// list, and each provisioner as JSON, so a field that a provisioner gains must
// be tagged omitzero.
func format1Revision(salt string, steps []Step) string {
	digest := sha256.New()
	fmt.Fprintln(digest, salt)
	for _, s := range steps {
		p := withoutFields(byValue(s.Provisioner), mayChange(s.Provisioner))
		fmt.Fprintf(digest, "%T %d %q\n", p, s.When, []string{s.Revision, s.Creates, s.Unless, s.Capture})
		_ = json.NewEncoder(digest).Encode(p) // that format has nothing for a provisioner that holds a function
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

func mayChange(p provisioner.Provisioner) []string {
	if resumer, ok := p.(provisioner.Resumer); ok {
		return resumer.MayChange()
	}
	return nil
}

// byValue returns the provisioner itself, for a pointer to one that works as a
// value too.
func byValue(p provisioner.Provisioner) provisioner.Provisioner {
	pointer := reflect.ValueOf(p)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() || !pointer.Type().Elem().Implements(reflect.TypeFor[provisioner.Provisioner]()) {
		return p
	}
	return pointer.Elem().Interface().(provisioner.Provisioner)
}

// withoutFields returns a copy of a struct with the named fields of its own zeroed.
func withoutFields(p provisioner.Provisioner, names []string) provisioner.Provisioner {
	if reflect.ValueOf(p).Kind() != reflect.Struct {
		return p
	}
	clone := reflect.New(reflect.TypeOf(p)).Elem()
	clone.Set(reflect.ValueOf(p))
	for field, value := range clone.Fields() {
		if field.IsExported() && slices.Contains(names, field.Name) {
			value.SetZero()
		}
	}
	return clone.Interface().(provisioner.Provisioner)
}
