package connection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/shell"
	"github.com/purvey/purvey/communicator/ssh"
)

func (c Config) checkExec() error {
	switch {
	case commandName(c.Command) == "":
		return errors.New(`the type exec needs a Command, such as {"docker", "exec", "-i", id}`)
	case slices.ContainsFunc(c.Command, func(word string) bool { return strings.Contains(word, "\x00") }):
		return errors.New("the Command holds a NUL byte")
	case len(c.Command) == 1 && commandName(c.Command) != c.Command[0] && !mayExist(c.Command[0]):
		return errors.New(`the Command is one string: give each word by itself, as in {"docker", "exec", "-i", id}`)
	case c.TargetPlatform != communicator.Unix:
		return errors.New("the type exec reaches only Unix machines")
	}
	return nil
}

// loginExec has nothing to log in to, so it proves the machine by running a command.
func (c Config) loginExec(ctx context.Context, deadline time.Time) (communicator.Communicator, error) {
	transport, err := c.execTransport(ctx, deadline)
	if err != nil {
		return nil, err
	}
	host := shell.New(transport, shell.Options{Name: c.label(), ScriptPath: c.ScriptPath, SudoPassword: c.SudoPassword, Logger: c.Logger})
	err = host.Run(ctx, communicator.Cmd{Command: "true"})
	if err == nil {
		return host, nil
	}
	_ = host.Close() // err says more
	if _, exited := errors.AsType[*communicator.ExitError](err); exited {
		// As text, or it would pass for the exit of the caller's own command.
		err = fmt.Errorf("%s: %s", c.label(), err.Error())
	}
	if isFinal(err) || ctx.Err() != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w; the machine must be running, and Command must pass on its input and run the words after it, as docker exec -i ID does", err)
}

// execTransport makes a login of its own to the last bastion, not the pool's:
// a host allows each login only a few sessions.
func (c Config) execTransport(ctx context.Context, deadline time.Time) (shell.Transport, error) {
	if len(c.Bastions) == 0 {
		return shell.Command(c.Command...), nil
	}
	hop := c.hop(len(c.Bastions) - 1)
	remote := &remoteCommand{argv: c.Command}
	err := c.Pool.account(hop).try(ctx, hop.label(), deadline, func() (err error) {
		remote.client, err = hop.loginSSH(ctx, hop.route(deadline))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("bastion: %w", err)
	}
	return remote, nil
}

// remoteCommand is [shell.Command] with its program on an SSH host.
type remoteCommand struct {
	client *ssh.Client
	argv   []string
}

func (r *remoteCommand) Start(ctx context.Context, line string, pty bool) (*shell.Process, error) {
	if pty {
		return nil, fmt.Errorf("%w: a machine that is reached through a program has no PTY", errors.ErrUnsupported)
	}
	transport, release, err := r.client.Borrow(ctx)
	if err != nil {
		return nil, err
	}
	// The client runs nothing itself, so it never replaces this login.
	defer release()
	return transport.Start(ctx, quoteWords(slices.Concat(r.argv, []string{"/bin/sh", "-c", line})), false)
}

func (r *remoteCommand) Close() error { return r.client.Close() }

// unquoted puts outside the quotes what sh, fish or csh would act on inside them.
var unquoted = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`, `!`, `'\!'`)

// quoteWords returns a command line that any login shell splits into words.
func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + unquoted.Replace(word) + "'"
	}
	return strings.Join(quoted, " ")
}
