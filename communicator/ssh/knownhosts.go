package ssh

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	gossh "golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"

	"github.com/purvey/purvey/internal/textfile"
)

// damagedKey stands in for a key that cannot be read. It is never trusted.
const damagedKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

// maxKnownHostsLine is below the length at which the library gives up on a file.
const maxKnownHostsLine = 60 << 10

var usualKnownHosts = []string{"~/.ssh/known_hosts", "~/.ssh/known_hosts2", "/etc/ssh/ssh_known_hosts"}

// readKnownHosts adds what the files say of the host. Nil means the usual ones.
func (t *trust) readKnownHosts(files []string) error {
	optional := files == nil
	if optional {
		files = usualKnownHosts
	}
	name := strings.ToLower(t.name)
	var listedIn, damagedIn []string
	var checks []gossh.HostKeyCallback
	for _, file := range files {
		db, err := openKnownHosts(file, knownhosts.Normalize(name))
		if optional && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if _, named := errors.AsType[*fs.PathError](err); named {
			return fmt.Errorf("known hosts: %w", err)
		}
		if err != nil {
			return fmt.Errorf("known hosts %s: %w", file, err)
		}
		for _, key := range db.HostKeys(name) {
			if keyText(key) == damagedKey {
				damagedIn = append(damagedIn, file)
				continue
			}
			t.keys = append(t.keys, trustedKey{key: key.PublicKey, forHost: !key.Cert, isCA: key.Cert})
			listedIn = append(listedIn, file)
		}
		checks = append(checks, db.HostKeyCallback())
	}
	removal := func(file string) string {
		return fmt.Sprintf("ssh-keygen -f %q -R %q", textfile.Expand(file), knownhosts.Normalize(name))
	}
	switch {
	case len(listedIn) > 0:
		t.source = "its entry in " + strings.Join(slices.Compact(listedIn), " and ")
		t.remedy = "if the host was rebuilt, remove the entry with " + removal(listedIn[0])
	case len(damagedIn) > 0:
		return fmt.Errorf("known hosts %s: the host's key is damaged, or of a type that is not supported: remove its line, or set HostKey", damagedIn[0])
	}
	t.revoked = func(key gossh.PublicKey) bool {
		return slices.ContainsFunc(checks, func(check gossh.HostKeyCallback) bool {
			_, revoked := errors.AsType[*xknownhosts.RevokedError](check(name, &net.TCPAddr{}, key))
			return revoked
		})
	}
	return nil
}

// openKnownHosts takes the host's name as the file would spell it.
func openKnownHosts(file, name string) (*knownhosts.HostKeyDB, error) {
	edited, remove, err := textfile.Edited(file, func(text string) string {
		var out strings.Builder
		for line := range strings.Lines(text) {
			out.WriteString(normaliseKnownHost(line, name))
		}
		return out.String()
	})
	if err != nil {
		return nil, err
	}
	defer remove()
	return knownhosts.NewDB(edited)
}

// normaliseKnownHost rewrites a line that the library would pass over, which
// would leave a listed host unknown: a name with capitals, a wildcard that
// covers the port, or a damaged key. It shortens or drops one that is too long.
func normaliseKnownHost(line, name string) string {
	tooLong := len(line) > maxKnownHostsLine
	fields := strings.Fields(line)
	marker := ""
	if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
		marker = fields[0] + " "
		fields = fields[1:]
	}
	if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
		return unlessTooLong(line)
	}
	hosts := fields[0]
	if hashed := strings.HasPrefix(hosts, "|"); !hashed {
		hosts = strings.ToLower(hosts)
	}
	if (tooLong || strings.ContainsAny(hosts, "*?")) && listsHost(hosts, name) {
		hosts = name
	}
	key, _, options, _, err := gossh.ParseAuthorizedKey([]byte(strings.Join(fields[1:], " ")))
	switch {
	case err != nil, len(options) > 0:
		return unlessTooLong(marker + hosts + " " + damagedKey + "\n")
	case tooLong, hosts != fields[0]:
		return unlessTooLong(marker + hosts + " " + keyText(key) + "\n")
	}
	return line
}

func unlessTooLong(line string) string {
	if len(line) > maxKnownHostsLine {
		return ""
	}
	return line
}

// globEscaper leaves only "*" and "?" special to [path.Match].
var globEscaper = strings.NewReplacer(`\`, `\\`, `[`, `\[`)

// listsHost matches as ssh does: each pattern against all of "[host]:port".
func listsHost(patterns, name string) bool {
	listed := false
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		matches, _ := path.Match(globEscaper.Replace(pattern), name) // an escaped pattern is never malformed
		if matches && negated {
			return false
		}
		listed = listed || matches
	}
	return listed
}
