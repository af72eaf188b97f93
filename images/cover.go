package images

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"sbx/checkpoint/tree"
	"sbx/images/layer"
	"sbx/sandbox"
)

const (
	// OwnFolder holds what sbx adds to an image and no package knows of.
	OwnFolder = "/etc/sbx"
	// OwnCAPath is CAPath in an image, whose own tools may rewrite that one.
	OwnCAPath = OwnFolder + "/ca.pem"

	usualPath = "PATH=" + standardPath
)

// Variables returns the image's, with a PATH.
func (s Stack) Variables() []string {
	if slices.ContainsFunc(s.Env, func(v string) bool { return strings.HasPrefix(v, "PATH=") }) {
		return s.Env
	}
	return append([]string{usualPath}, s.Env...)
}

// A Cover is the layer that sbx puts over an image for one container. The image itself never changes.
type Cover struct {
	Image
	under layer.View
	fresh map[string]string
	own   []string // the paths at which nothing from an earlier container may hide the cover
}

// NewCover returns what makes programs in the image find the proxy and trust its CA.
// The files in fresh, by path, may differ at each start, and hold OwnCAPath.
func NewCover(under layer.View, fresh map[string]string) *Cover {
	c := &Cover{under: under, fresh: map[string]string{}}
	c.Files, c.Links = map[string]string{}, map[string]string{}
	for name, content := range fresh {
		c.put(c.fresh, name, content)
	}
	for name, content := range networkFiles() {
		c.put(c.Files, name, content)
	}
	// Wget heeds no variable for this, and the name service has no SRV records.
	c.put(c.Files, OwnFolder+"/wgetrc", "ca_certificate = "+OwnCAPath+"\n")
	c.put(c.Files, "/etc/apt/apt.conf.d/10sbx-names", "Acquire::EnableSrvRecords \"false\";\n")
	// Apt would change to an id of its own, and find that it has not.
	c.put(c.Files, "/etc/apt/apt.conf.d/00sbx-root", "APT::Sandbox::User \"root\";\n")
	c.Env = []string{"SYSTEM_WGETRC=" + OwnFolder + "/wgetrc"}
	c.put(c.Links, CAPath, OwnCAPath)
	for _, bundle := range otherBundles {
		if under.Has(bundle) {
			c.put(c.Links, bundle, OwnCAPath)
		}
	}
	return c
}

// put adds name where the image's links lead, so that no folder of the cover hides one of them.
func (c *Cover) put(into map[string]string, name, content string) {
	if e, err := c.under.FindLink(name); err == nil {
		into["/"+e.Path], c.own = content, append(c.own, e.Path)
	}
}

// Lines of /etc/passwd and /etc/group.
var (
	rootAccount, rootGroup = "root:x:0:0::/root:/bin/sh", "root:x:0:"
	agentAccount           = fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/sh", sandbox.AgentName, sandbox.AgentID, sandbox.AgentHome)
	agentGroup             = fmt.Sprintf("%s:x:%d:", sandbox.AgentName, sandbox.AgentID)
)

// AddAgent gives the agent an account and git an identity. An account that has its id keeps its name.
func (c *Cover) AddAgent() {
	c.put(c.Links, "/usr/local/share/ca-certificates/sbx.crt", OwnCAPath) // for when the bundle is made again
	own := c.own                                                          // the rest are the agent's to change
	id, name := strconv.Itoa(sandbox.AgentID), sandbox.AgentName
	for _, file := range []struct{ path, root, agent string }{
		{"/etc/passwd", rootAccount, agentAccount},
		{"/etc/group", rootGroup, agentGroup},
	} {
		text, err := c.under.Text(file.path)
		if err != nil {
			text = file.root
		}
		lines, found := strings.Split(strings.TrimSuffix(text, "\n"), "\n"), false
		for i, line := range lines {
			if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == id && !found {
				if found = true; len(fields) == 7 {
					name, fields[5] = fields[0], sandbox.AgentHome
				}
				lines[i] = strings.Join(fields, ":")
			}
		}
		if !found {
			lines = append(lines, file.agent)
		}
		c.put(c.Files, file.path, strings.Join(lines, "\n")+"\n")
	}
	settings, _ := c.under.Text("/etc/gitconfig") // most images have none
	c.put(c.Files, "/etc/gitconfig", gitIdentity+settings)
	c.own, c.Env = own, append(c.Env, "USER="+name, "LOGNAME="+name)
}

// Lay makes the cover below dir, which no container may be using, and returns its folder.
func (c *Cover) Lay(dir string) (string, error) {
	root, _, err := c.Image.Lay(dir, c.fresh) // a layer has no mounts
	return root, err
}

// Uncover takes out of a writable layer, which no container may be using, what would hide the cover.
func (c *Cover) Uncover(upper string) error {
	root, err := os.OpenRoot(upper)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range c.own {
		_ = root.Remove(name) // most are not there, and one that stays only breaks the container's own way out
	}
	return nil
}

// MarkPath is a file in the agent's writable layer that names the image below it. Snapshots keep the two together.
const MarkPath = "/.sbx-image"

// Fit empties a writable layer, which no container may be using, if it was made over another
// image than stack. It reports whether it did.
func Fit(upper string, stack Stack) (emptied bool, err error) {
	mark, err := layer.View{Layers: []string{upper}}.Text(MarkPath)
	if err == nil && mark == stack.Top() {
		return false, nil
	}
	emptied = !errors.Is(err, fs.ErrNotExist)
	entries, err := os.ReadDir(upper)
	for _, entry := range entries {
		if emptied || "/"+entry.Name() == MarkPath {
			err = errors.Join(err, tree.RemoveAll(path.Join(upper, entry.Name())))
		}
	}
	if err != nil {
		return false, err
	}
	return emptied && len(entries) > 1, os.WriteFile(upper+MarkPath, []byte(stack.Top()), 0o444)
}
