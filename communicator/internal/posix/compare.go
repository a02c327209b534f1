package posix

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/purvey/purvey/communicator/internal/transfer"
)

const (
	// Hashing a file unasked is cheaper than first asking its size, unless it
	// is large or there are so few that a process for each costs nothing.
	hashUnaskedBelow = 1 << 20
	fewFiles         = 4

	// pulseAbove is the weight whose hashing may keep the host silent for seconds.
	pulseAbove = 16 << 20
)

// compare fills in the mode and owner of what exists, and whether files are the same.
func (u *upload) compare(ctx context.Context, found []transfer.Found) error {
	var detailed, files []int
	for i, f := range found {
		isDir := u.Manifest.Entries[i].Mode.IsDir()
		isFile := f.Kind == transfer.File && !isDir
		if isFile {
			files = append(files, i)
		}
		if isFile || isDir && f.Kind == transfer.Dir && u.Source.Owner != "" {
			detailed = append(detailed, i)
		}
	}
	if len(detailed) == 0 {
		return nil
	}
	request, labels := u.comparison(found, detailed, files)

	// Small files are hashed here while the host hashes its own.
	digests := make([]string, len(found))
	var small errgroup.Group
	small.Go(func() (err error) {
		for _, i := range files {
			if entry := u.Manifest.Entries[i]; entry.Size < hashUnaskedBelow && err == nil {
				digests[i], err = transfer.EntryDigest(ctx, entry)
			}
		}
		return err
	})
	out, err := u.main.ask(ctx, request)
	hashErr := small.Wait()
	if err != nil {
		return err
	}
	if hashErr != nil {
		return hashErr
	}
	hashes, err := u.parseComparison(out, found, detailed)
	if err != nil {
		return err
	}
	for _, i := range files {
		have := hashes[labels[i]]
		if have != "" && digests[i] == "" {
			digests[i], err = transfer.EntryDigest(ctx, u.Manifest.Entries[i])
			if err != nil {
				return err
			}
		}
		found[i].Same = have != "" && have == digests[i]
	}
	return nil
}

// comparison returns the request, and the label of each file's hash in the reply:
// its path or, where sha256sum would escape that, its index. A file that gets no
// hash is sent again.
func (u *upload) comparison(found []transfer.Found, detailed, files []int) (request string, labels map[int]string) {
	s := uploadScript()
	if weight(u.Manifest.Entries) > pulseAbove {
		s.line("pv_pulse; trap pv_end_pulse EXIT")
	}
	s.line("pv_identify")
	var paths []string
	for _, i := range detailed {
		paths = append(paths, found[i].Path)
	}
	if u.Source.Owner != "" {
		s.batches("pv_details names", paths, "")
	} else {
		s.batches("pv_details numbers", paths, "")
	}

	var batched []string
	labels = map[int]string{}
	for _, i := range files {
		name, size := found[i].Path, u.Manifest.Entries[i].Size
		if size < hashUnaskedBelow && len(files) > fewFiles && !strings.ContainsAny(name, "\\\r\n") {
			batched = append(batched, name)
			labels[i] = name
			continue
		}
		labels[i] = strconv.Itoa(i)
		s.line("pv_hash_sized %s %d %d", quote(name), size, i)
	}
	s.batches("pv_hash", batched, "")
	return s.String(), labels
}

func (u *upload) parseComparison(out string, found []transfer.Found, detailed []int) (hashes map[string]string, err error) {
	lines := strings.Split(out, "\n")
	if len(lines) < 2+len(detailed) {
		return nil, errListing
	}
	user, groups := lines[0], strings.Fields(lines[1])
	for n, i := range detailed {
		details := strings.SplitN(lines[2+n], ":", 6)
		if len(details) != 6 {
			return nil, errListing
		}
		uid, gid, links, identity, names := details[0], details[1], details[2], details[4], details[5]
		_, uidErr := strconv.ParseUint(uid, 10, 32)
		_, gidErr := strconv.ParseUint(gid, 10, 32)
		mode, modeErr := strconv.ParseUint(details[3], 8, 32)
		if errors.Join(uidErr, gidErr, modeErr) != nil {
			return nil, errListing
		}
		f := &found[i]
		f.Owner = uid + ":" + gid
		f.Owned = transfer.HasOwner(u.Source.Owner, f.Owner, names)
		if f.Kind == transfer.File {
			f.Mode = transfer.FileMode(uint32(mode))
			if links != "1" {
				f.SharedID = identity
			}
			f.Foreign = user != "0" && (uid != user || !slices.Contains(groups, gid))
		}
	}
	hashes = map[string]string{}
	for _, line := range lines[2+len(detailed):] {
		if hash, label, ok := strings.Cut(line, " "); ok {
			hashes[strings.TrimLeft(label, " *")] = hash
		}
	}
	return hashes, nil
}
