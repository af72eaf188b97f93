package imaging

import (
	"sbx/internal/durable"
)

// Approvals is the file that names the images that a project's own Dockerfile and the like may start from.
type Approvals string

type approved struct {
	Format int      `json:"format"`
	Names  []string `json:"names"`
}

// Names returns those images.
func (a Approvals) Names() ([]string, error) {
	saved, err := durable.ReadKnown[approved](string(a), format)
	return saved.Names, err
}

// Save replaces them.
func (a Approvals) Save(names []string) error {
	return durable.WriteJSON(string(a), approved{format, names})
}
