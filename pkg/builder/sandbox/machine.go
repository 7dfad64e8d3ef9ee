package sandbox

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// unlimited stands for an amount of memory that the system does not tell. Sums of it do not overflow.
	unlimited = math.MaxInt64 / 4
	// A quarter of the container's limit, up to maxHeadroom, is kept for the program's code and for the server to grow.
	maxHeadroom = 256 << 20
	// machineHeadroom is kept free on the machine, because a kubelet by default evicts pods when 100 MiB are left.
	machineHeadroom = 128 << 20
)

// machine reads what Linux says about memory. On other systems the files are missing, and nothing is limited.
type machine struct {
	// root has the folders proc and sys.
	root fs.FS
}

// limit returns how much memory the server and its children may have together.
func (m machine) limit() int64 {
	limit, known := m.kibibytes("proc/meminfo", "MemTotal")
	if !known {
		limit = unlimited
	}
	groups, _ := fs.ReadFile(m.root, "proc/self/cgroup") // Without the file there is no cgroup.
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		switch {
		case controllers == "":
			limit = min(limit, m.groupLimit("sys/fs/cgroup", group, "memory.max"))
		case slices.Contains(strings.Split(controllers, ","), "memory"):
			limit = min(limit, m.groupLimit("sys/fs/cgroup/memory", group, "memory.limit_in_bytes"))
		}
	}
	return limit
}

// groupLimit returns the lowest limit of a cgroup and of those above it. A container may see its own group at the
// top of the mount, whatever the group's name, so folders that are missing are passed over.
func (m machine) groupLimit(mount, group, file string) int64 {
	lowest := int64(unlimited)
	for group = path.Join("/", group); ; group = path.Dir(group) {
		text, _ := fs.ReadFile(m.root, path.Join(mount, group, file))
		limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		if err == nil {
			lowest = min(lowest, limit)
		}
		if group == "/" {
			return lowest
		}
	}
}

// left returns how much memory children may have now, beside what the server itself holds.
func (m machine) left() int64 {
	limit := m.limit()
	// Mapped files do not count, because the kernel drops their pages before it kills anything.
	server, _ := m.kibibytes("proc/self/status", "RssAnon")
	left := limit - server - min(limit/4, maxHeadroom)
	available, known := m.kibibytes("proc/meminfo", "MemAvailable")
	if known {
		left = min(left, available-machineHeadroom)
	}
	return left
}

// kibibytes returns, in bytes, the amount in a line such as "MemTotal: 1024 kB".
func (m machine) kibibytes(file, name string) (bytes int64, known bool) {
	text, _ := fs.ReadFile(m.root, file) // A missing file has no such line.
	for line := range strings.Lines(string(text)) {
		value, found := strings.CutPrefix(line, name+":")
		if found {
			amount, err := strconv.ParseInt(strings.Trim(value, " \tkB\n"), 10, 64)
			return amount << 10, err == nil
		}
	}
	return 0, false
}
