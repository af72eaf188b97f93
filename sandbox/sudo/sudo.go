package sudo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/moby/sys/user"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"sbx/internal/descriptor"
	"sbx/sandbox/command"
)

const usage = "usage: sudo [-bEHiknSsv] [-u USER] [-g GROUP] [-D FOLDER] [NAME=VALUE]... [COMMAND [ARGUMENT]...]"

// systemPath holds the programs that only root has on PATH.
const systemPath = "/usr/local/sbin:/usr/sbin:/sbin"

type options struct {
	user, group, dir                string
	login, shell, background        bool
	keepEnv                         string
	list, nothingToDo, help, banner bool
}

func (o *options) parse(args []string) (rest []string, err error) {
	flags := pflag.NewFlagSet(Name, pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.StringVarP(&o.user, "user", "u", "0", "")
	flags.StringVarP(&o.group, "group", "g", "", "")
	flags.StringVarP(&o.dir, "chdir", "D", "", "")
	flags.BoolVarP(&o.login, "login", "i", false, "")
	flags.BoolVarP(&o.shell, "shell", "s", false, "")
	flags.BoolVarP(&o.background, "background", "b", false, "")
	flags.BoolVarP(&o.list, "list", "l", false, "")
	flags.BoolVarP(&o.help, "help", "h", false, "")
	flags.BoolVarP(&o.banner, "version", "V", false, "")
	flags.StringVarP(&o.keepEnv, "preserve-env", "E", "", "")
	flags.Lookup("preserve-env").NoOptDefVal = "HOME"
	// No password is ever asked for.
	for short, long := range map[string]string{"v": "validate", "k": "reset-timestamp", "K": "remove-timestamp"} {
		flags.BoolVarP(&o.nothingToDo, long, short, false, "")
	}
	for short, long := range map[string]string{
		"n": "non-interactive", "S": "stdin", "A": "askpass", "B": "bell", "N": "no-update", "H": "set-home", "P": "preserve-groups",
	} {
		flags.BoolP(long, short, false, "")
	}
	flags.StringP("prompt", "p", "", "")
	err = flags.Parse(args)
	if flags.Changed("set-home") {
		o.keepEnv = ""
	}
	return flags.Args(), err
}

// Main is main for Name. Unlike the real sudo it keeps the caller's variables, since the
// proxy's and the CA's are among them and root is no more trusted than the caller.
func Main(args []string) int {
	var o options
	args, err := o.parse(args)
	switch {
	case err != nil:
		return complain(fmt.Errorf("%w\n%s", err, usage))
	case o.help || o.banner:
		fmt.Println("This sudo is sbx's. It needs no password, and gives power only over the container's own files.\n" + usage)
		return 0
	}
	if err := Available(); err != nil {
		return complain(err)
	}
	l, err := o.plan(args)
	switch {
	case err != nil:
		return complain(err)
	case o.list:
		fmt.Println("    (ALL : ALL) NOPASSWD: ALL")
		return 0
	case len(l.args) > 0:
		return l.run()
	case o.nothingToDo:
		return 0
	}
	return complain(errors.New(usage))
}

func (o options) plan(args []string) (launch, error) {
	who, err := user.GetExecUserPath(strings.TrimSuffix(strings.TrimPrefix(o.user, "#")+":"+strings.TrimPrefix(o.group, "#"), ":"),
		&user.ExecUser{Home: "/"}, "/etc/passwd", "/etc/group")
	if err != nil {
		return launch{}, err
	}
	account, _ := user.LookupUid(who.Uid) // an id needs no entry
	name := cmp.Or(account.Name, strconv.Itoa(who.Uid))
	set := map[string]string{
		"USER": name, "LOGNAME": name, "PATH": strings.TrimPrefix(os.Getenv("PATH")+":"+systemPath, ":"), "SUDO_COMMAND": strings.Join(args, " "),
		"SUDO_USER": os.Getenv("USER"), "SUDO_UID": strconv.Itoa(os.Getuid()), "SUDO_GID": strconv.Itoa(os.Getgid()),
	}
	if !slices.Contains(strings.Split(o.keepEnv, ","), "HOME") {
		set["HOME"] = who.Home
	}
	for ; len(args) > 0 && strings.Index(args[0], "=") > 0 && !strings.HasPrefix(args[0], "/"); args = args[1:] {
		name, value, _ := strings.Cut(args[0], "=")
		set[name] = value
	}
	for name, value := range set {
		err = errors.Join(err, os.Setenv(name, value))
	}
	l := launch{uid: who.Uid, gid: who.Gid, args: args, env: os.Environ(), dir: o.dir, background: o.background, forwards: notFromTerminal}
	switch {
	case o.login:
		l.args = throughShell(args, cmp.Or(account.Shell, "/bin/sh"), "-l")
		if _, err := os.Stat(who.Home); err == nil {
			l.dir = cmp.Or(l.dir, who.Home)
		}
	case o.shell:
		l.args = throughShell(args, cmp.Or(command.Variable(l.env, "SHELL"), "/bin/sh"))
	}
	if o.dir != "" && err == nil {
		_, err = os.Stat(o.dir)
	}
	return l, err
}

// throughShell has a shell run args. As with the real sudo, it expands only variables in them.
func throughShell(args []string, shell ...string) []string {
	if len(args) == 0 {
		return shell
	}
	var script strings.Builder
	for _, arg := range args {
		for _, b := range []byte(arg) {
			if b < unicode.MaxASCII && !unicode.IsLetter(rune(b)) && !unicode.IsDigit(rune(b)) && !strings.ContainsRune("_-$", rune(b)) {
				script.WriteByte('\\')
			}
			script.WriteByte(b)
		}
		script.WriteByte(' ')
	}
	return append(shell, "-c", script.String())
}

// notFromTerminal reports false for a signal that the terminal has sent to the command as well.
func notFromTerminal(received os.Signal) bool {
	if received != unix.SIGINT && received != unix.SIGQUIT {
		return true
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return true
	}
	defer terminal.Close()
	behind, err := descriptor.InBackground(terminal)
	return err != nil || behind
}
