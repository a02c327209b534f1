package connection

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/internal/textfile"
)

// sshEntry is what "ssh -G" says of one host.
type sshEntry struct {
	file    string
	alias   string
	options []string // the caller's user and port, on which Match and tokens depend
	limit   time.Duration
	values  map[string][]string // by keyword in lower case
}

// plainAlias cannot pass for an option or a user, and is safe in the shell
// commands of Match exec and ProxyCommand.
var plainAlias = regexp.MustCompile(`^[\pL\pN_.:][\pL\pN_.:%/+=,-]*$`)

// lookUp asks ssh about c.Host.
func lookUp(c Config) (*sshEntry, error) {
	e := &sshEntry{file: c.SSHConfig, alias: unbracket(c.Host), limit: max(cmp.Or(c.Timeout, defaultTimeout), 30*time.Second)}
	if !plainAlias.MatchString(e.alias) {
		return nil, checkAddress(e.alias, 22)
	}
	if c.kind() == SSH && plainWord.MatchString(c.User) {
		e.options = append(e.options, "-l", c.User)
	}
	if c.kind() == SSH && c.Port != 0 {
		e.options = append(e.options, "-p", strconv.Itoa(c.Port))
	}
	var err error
	e.values, err = e.ask()
	return e, err
}

// ask runs ssh -G, which connects to nothing, with the options given.
func (e *sshEntry) ask(options ...string) (map[string][]string, error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return nil, fmt.Errorf("it is read by the ssh program: install OpenSSH's client, or leave SSHConfig out: %w", err)
	}
	file, remove, err := textfile.Plain(e.file)
	if err != nil {
		return nil, err
	}
	defer remove()
	// To ssh, a file named "none" is no file.
	if strings.EqualFold(file, "none") {
		file = "./" + file
	}

	ctx, cancel := context.WithTimeout(context.Background(), e.limit)
	defer cancel()
	args := slices.Concat([]string{"-G", "-T", "-F", file}, e.options, options, []string{"--", e.alias})
	var stdout bytes.Buffer
	var stderr communicator.Tail
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = 5 * time.Second // a Match exec may leave a daemon that holds the pipes
	err = cmd.Run()
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("ssh -G did not finish in %v", e.limit)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		said := strings.Join(strings.Fields(stderr.String()), " ")
		return nil, fmt.Errorf("ssh -G: %s", cmp.Or(said, err.Error()))
	}

	values := map[string][]string{}
	for line := range strings.Lines(stdout.String()) {
		keyword, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		values[keyword] = append(values[keyword], value)
	}
	return values, nil
}

func (e *sshEntry) rawValue(keyword string) string { return cmp.Or(e.values[keyword]...) }

// value is "" for a keyword that is unset or "none".
func (e *sshEntry) value(keyword string) string {
	if value := e.rawValue(keyword); value != "none" {
		return value
	}
	return ""
}

func (e *sshEntry) isOn(keyword string) bool {
	return e.value(keyword) == "yes" || e.value(keyword) == "true"
}

// paths returns the files of a keyword that may be repeated. ssh -G prints
// these with their tokens and variables unexpanded. It does expand a control
// path, and by the same rules, so such a name is sent through as one.
func (e *sshEntry) paths(keyword string) ([]string, error) {
	var paths []string
	for _, name := range e.values[keyword] {
		if name == "none" {
			continue
		}
		name = textfile.Expand(name)
		if strings.ContainsAny(name, "%$") || strings.HasPrefix(name, "~") {
			values, err := e.ask("-S", name)
			if err != nil {
				return nil, err
			}
			name = cmp.Or(values["controlpath"]...)
		}
		paths = append(paths, name)
	}
	return paths, nil
}
