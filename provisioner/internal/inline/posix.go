package inline

import (
	_ "embed" // for the checks
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/purvey/purvey/communicator"
)

//go:embed checks.sh
var checksScript string

// posix writes a shell script with a check after each unit.
//
// Markers go to a copy of stderr that the entries can neither redirect nor
// inherit. No check is joined to a unit by "||", which would switch "set -e"
// off inside it.
func (l List) posix(token string) (Script, error) {
	entries := l.lines()
	whole := communicator.Cmd{Script: strings.Join(entries, "\n") + "\n", Interpreter: l.Interpreter}
	script := Script{Text: whole.Script, Marker: "\x1e" + token}
	grammars := grammarsOf(whole)
	if grammars == nil {
		return script, nil
	}
	units, err := splitByAny(entries, grammars)
	if err != nil {
		return Script{}, err
	}

	var b strings.Builder
	firstLine, _, _ := strings.Cut(strings.TrimSpace(whole.Script), "\n")
	if strings.HasPrefix(firstLine, "#!") {
		b.WriteString(firstLine + "\n")
	}
	fd := spareDescriptor(whole.Script)
	b.WriteString(checksScript)
	fmt.Fprintf(&b, "exec %d>&2; %s\n", fd, untraced("purvey_begin %s %d '%s'", token, fd, l.acceptedStatuses()))
	script.Interrupting = map[int]bool{}
	for i, u := range units {
		isLast := i == len(units)-1
		if i == 0 {
			b.WriteString(enter(u))
		} else {
			b.WriteString(between(units[i-1], u))
		}
		fmt.Fprintf(&b, "{ %s\n} %d>&-; ", u.instrumented(isLast), fd)
		script.Interrupting[u.first] = !isLast && !u.stopsOnPurpose()
	}
	b.WriteString(stopIfFailed("last"))
	script.Text = b.String()
	return script, nil
}

func (l List) acceptedStatuses() string {
	statuses := []string{"0"}
	for _, code := range l.Accepted {
		statuses = append(statuses, strconv.FormatInt(code, 10))
	}
	return strings.Join(statuses, " ")
}

// untraced hides one of our own commands from "set -x".
func untraced(format string, args ...any) string {
	return "{ " + fmt.Sprintf(format, args...) + "; } 2>/dev/null"
}

// harmless keeps "set -e" from acting on the status that command hands on.
func harmless(command string) string { return command + " && " + untraced(":") + "; " }

func enter(u shellUnit) string { return harmless(untraced("purvey_enter %d", u.first)) }

// stopIfFailed exits outside the check, where an EXIT trap has its stderr.
func stopIfFailed(entry string) string {
	return fmt.Sprintf("if %s; then exit \"$purvey_status\"; fi\n", untraced("purvey_failed %s", entry))
}

var (
	readsHistory = regexp.MustCompile(`\$\{?_\b|(?i:pipestatus)`)
	readsStatus  = regexp.MustCompile(`\$\{?\?`)
)

// between checks the unit before, and enters the next.
func between(before, next shellUnit) string {
	if !readsHistory.MatchString(next.text) {
		return stopIfFailed(strconv.Itoa(before.first)) + enter(next)
	}
	// Any command in the entries' shell would replace $_ and PIPESTATUS, so the
	// check runs in a subshell. That costs a line in the output of "set -x".
	var restore string
	if readsStatus.MatchString(next.text) {
		restore = "0) ;; *) " + harmless(untraced("purvey_restore_status")) + ";; "
	}
	peek := untraced("purvey_peek %d %d", before.first, next.first)
	return fmt.Sprintf("case $((purvey_status=$?))$(%s) in *stop) exit \"$purvey_status\" ;; %sesac\n", peek, restore)
}

var descriptorUse = regexp.MustCompile(`([3-9])[<>]|[<>]&([3-9])`)

// spareDescriptor returns one that text does not use. What a sourced file uses
// cannot be seen, so those that scripts favour, such as flock's 9, come last.
func spareDescriptor(text string) int {
	used := map[string]bool{}
	for _, m := range descriptorUse.FindAllStringSubmatch(text, -1) {
		used[m[1]+m[2]] = true
	}
	for _, fd := range []int{7, 6, 8, 5, 4, 9} {
		if !used[strconv.Itoa(fd)] {
			return fd
		}
	}
	return 3
}
