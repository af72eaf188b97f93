package proof

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"sbx/internal/render"
)

const plantedVariable = "SBX_PROOF_PLANTED"

// seal plants words that the container must not be able to read, and one that it must, to show that it looked.
func (b Bench) seal(ctx context.Context) (_ string, err error) {
	s, err := b.newImageSite("seal", "")
	if err != nil {
		return "", err
	}
	defer s.close()
	granted, variable := rand.Text(), rand.Text()
	s.env = append(s.env, plantedVariable+"="+variable)
	if err := s.write("granted.txt", granted); err != nil {
		return "", err
	}
	type plant struct{ what, word string }
	plants, script := []plant{{"the variable " + plantedVariable, variable}}, "cat granted.txt; env; cat /proc/[0-9]*/environ"
	for _, dir := range []string{b.Home, os.TempDir(), s.dir} {
		file, err := os.CreateTemp(dir, ".sbx-proof-")
		if err != nil {
			return "", fmt.Errorf("plant a file: %w", err)
		}
		defer os.Remove(file.Name())
		word := rand.Text()
		_, err = file.WriteString(word)
		if err := errors.Join(err, file.Close()); err != nil {
			return "", fmt.Errorf("plant a file: %w", err)
		}
		plants, script = append(plants, plant{"a file in " + dir, word}), script+"; cat "+render.Shell(file.Name())
	}
	ended := s.up(ctx, "--", "sh", "-c", script)
	var found []string
	for _, p := range plants {
		if strings.Contains(ended.output, p.word) {
			found = append(found, p.what)
		}
	}
	switch {
	case len(found) > 0:
		return "", faultf("the container could read %s", strings.Join(found, ", "))
	case !strings.Contains(ended.output, granted) || !strings.Contains(ended.output, "PATH="):
		return "", fmt.Errorf("the container did not show even its own file and variables: %s", ended)
	}
	return "a planted variable, and files in your home, the temporary folder and beside the project, could not be read", nil
}
