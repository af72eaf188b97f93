package tree

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	maxDepth = 1000
	maxPath  = 4 << 10 // of a folder; a list of changes repeats it for each file
	maxFile  = 128 << 30
	maxNames = 5_000_000 // in one walk; each takes memory for as long as the run lasts
	// Hollow bytes must be read, yet take no room and so meet no quota: holes, and a file's content under its further names.
	maxHollow = maxFile
	// unweighed is how many of them are read before the whole folder's are counted.
	unweighed = 512 << 20
)

var errUnweighed = errors.New("its sparse files and hard links grow while it is read: end what makes them")

func (s *scan) admitFolder(v visit) error {
	switch {
	case v.depth > maxDepth:
		return fmt.Errorf("folders are nested more than %d deep: remove them", maxDepth)
	case len(v.path)-len(s.path) > maxPath:
		return fmt.Errorf("a folder's path is longer than %d bytes: remove it", maxPath)
	}
	return nil
}

func (s *scan) admitFile(st *unix.Stat_t) error {
	if st.Size > maxFile {
		return fmt.Errorf("it is over %d GiB, the most that a snapshot takes of one file: shrink or remove it", maxFile>>30)
	}
	share := st.Blocks * 512 / max(int64(st.Nlink), 1)
	if st.Size > share && s.care != Personal && s.hollow.Add(st.Size-share) > unweighed {
		return errUnweighed
	}
	return nil
}

// weighFirst walks again after errUnweighed, once a walk that reads nothing has found the folder within maxHollow.
func (s *scan) weighFirst(filter Filter) error {
	sizes := s.forest.Folder(s.path, os.DevNull, Disposable)
	if _, err := sizes.Scan(s.ctx, filter); err != nil {
		return err
	}
	taken, _, _ := Usage(s.ctx, s.path) // what it cannot see counts as hollow
	if size, largest := sizes.root.weight(); size-taken > maxHollow {
		return fmt.Errorf("sparse files and hard links make it over %d GiB larger than it is on disk, which a snapshot would have to read: "+
			"shrink or remove some, such as %q", maxHollow>>30, largest.Name)
	}
	s.listed.Store(0)
	s.hollow.Store(-maxHollow)
	defer s.hollow.Store(0)
	return s.top(filter, nil)
}

// weight returns the size of all files at or below n, and the largest.
func (n *node) weight() (size int64, largest Entry) {
	if n.IsFile() {
		return min(n.Size, maxFile+1), n.Entry // so that no sum overflows
	}
	for i := range n.children {
		more, file := n.children[i].weight()
		if size += more; file.Size > largest.Size {
			largest = file
		}
	}
	return size, largest
}
