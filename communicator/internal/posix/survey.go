package posix

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/purvey/purvey/communicator/internal/transfer"
)

// namesPerLook keeps the shell's strings short, which it copies at each addition.
const namesPerLook = 200

var (
	errListing = errors.New("the host's listing of the destination cannot be understood")

	kinds = map[byte]transfer.Kind{'m': transfer.Missing, 'f': transfer.File, 'd': transfer.Dir, 'v': transfer.Device, 'p': transfer.Pipe, 'l': transfer.Link}
)

// look is one call of pv_look: some entries of one directory.
type look struct {
	parent  int
	entries []int
}

// looks covers all entries but the first, each directory before those below it.
func (u *upload) looks() []look {
	children := map[string][]int{}
	for i, entry := range u.Manifest.Entries[1:] {
		parent := path.Dir(entry.Path)
		children[parent] = append(children[parent], i+1)
	}
	var looks []look
	for i, entry := range u.Manifest.Entries {
		for chunk := range slices.Chunk(children[entry.Path], namesPerLook) {
			looks = append(looks, look{i, chunk})
		}
	}
	return looks
}

// survey looks at the destination of each entry, and writes nothing. It never
// lists a directory, as the destination may be all of /. It leaves in to the one
// path that was chosen, so that another attempt lands in the same place.
func (u *upload) survey(ctx context.Context, to *destination) ([]transfer.Found, error) {
	entries, looks := u.Manifest.Entries, u.looks()
	inside := "''"
	if to.inside != "" {
		inside = quotePath(to.inside)
	}
	s := uploadScript()
	s.line("pv_find_root %s %s", quotePath(to.root), inside)
	if u.Manifest.Delete {
		s.line("pv_keep_links=yes; pv_homes")
	}
	for _, l := range looks {
		s.WriteString("pv_look " + quote("/"+entries[l.parent].Path))
		for _, i := range l.entries {
			s.WriteString(" " + quote(path.Base(entries[i].Path)))
		}
		s.WriteByte('\n')
	}
	out, err := u.main.ask(ctx, s.String())
	if err != nil {
		return nil, err
	}
	found, err := u.parseSurvey(out, to, looks)
	if err != nil {
		return nil, err
	}
	if !u.tools["stat"] || !u.tools["dd"] && weight(entries) > inlineWeight {
		return nil, fmt.Errorf("%w: it lacks stat or dd", ErrNoShell)
	}
	return found, nil
}

// fields is what is left of a reply whose fields end in NUL.
type fields struct {
	rest  string
	short bool // more were taken than there are
}

func (f *fields) next() string {
	field, rest, ended := strings.Cut(f.rest, "\x00")
	f.rest, f.short = rest, f.short || !ended
	return field
}

// parseSurvey gives every Found its path.
func (u *upload) parseSurvey(out string, to *destination, looks []look) ([]transfer.Found, error) {
	reply := &fields{rest: out}
	if reply.next() == "inside" {
		to.root = to.inside
	}
	to.inside = ""
	u.tools = map[string]bool{}
	for tool := range strings.FieldsSeq(reply.next()) {
		u.tools[tool] = true
	}
	u.TempDir = path.Join("/", reply.next())
	root := reply.next()
	u.newParent = reply.next()
	found := make([]transfer.Found, len(u.Manifest.Entries))
	var err error
	found[0], err = parseRecord(reply.next(), root)
	if err != nil || u.newParent != "" && !path.IsAbs(u.newParent) {
		return nil, errListing
	}
	if u.Manifest.Delete {
		u.homes = []string{reply.next(), reply.next()}
	}
	for _, l := range looks {
		if err := u.parseLook(reply, l, found); err != nil {
			return nil, err
		}
	}
	if reply.short || reply.rest != "" {
		return nil, errListing
	}
	return found, nil
}

func (u *upload) parseLook(reply *fields, l look, found []transfer.Found) error {
	var targets []string
	field := reply.next()
	for path.IsAbs(field) {
		targets = append(targets, field)
		field = reply.next()
	}
	parent, records := found[l.parent], strings.Fields(field)
	if parent.Kind == transfer.Dir && len(records) != len(l.entries) {
		return errListing
	}
	for n, i := range l.entries {
		name := path.Join(parent.Path, path.Base(u.Manifest.Entries[i].Path))
		if parent.Kind != transfer.Dir {
			found[i].Path = name
			continue
		}
		if strings.HasSuffix(records[n], "t") {
			if len(targets) == 0 {
				return errListing
			}
			name, targets = targets[0], targets[1:]
		}
		var err error
		found[i], err = parseRecord(records[n], name)
		if err != nil {
			return err
		}
	}
	return nil
}

// parseRecord reads the letters of pv_describe.
func parseRecord(record, name string) (transfer.Found, error) {
	if record == "" || !path.IsAbs(name) {
		return transfer.Found{}, errListing
	}
	kind, known := kinds[record[0]]
	if !known {
		return transfer.Found{}, errListing
	}
	has := func(letter string) bool { return strings.Contains(record[1:], letter) }
	return transfer.Found{Path: name, Kind: kind, Closed: has("c"), ReadOnly: has("r"), Setgid: has("g")}, nil
}

// listChildren is the list of [transfer.Planner.Leftovers].
func (u *upload) listChildren(ctx context.Context, dirs []string) ([][]transfer.Child, error) {
	s := uploadScript()
	s.batches("pv_children", dirs, "")
	out, err := u.main.ask(ctx, s.String())
	if err != nil {
		return nil, err
	}
	reply := &fields{rest: out}
	listings := make([][]transfer.Child, len(dirs))
	for i := range listings {
		for field := reply.next(); field != ""; field = reply.next() {
			name := field[1:]
			if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
				return nil, errListing
			}
			listings[i] = append(listings[i], transfer.Child{Name: name, IsDir: field[0] == 'd'})
		}
	}
	if reply.short {
		return nil, errListing
	}
	return listings, nil
}
