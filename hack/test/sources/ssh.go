package sources

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// SSHServer serves the repositories of this machine to the holder of one key. Each connection gets an sshd of its own.
type SSHServer struct {
	// URL is ssh:// with a user, the host and the port. A repository's Dir follows it.
	URL string
	// Identity is the client's private key, and KnownHosts the line with the server's key.
	Identity, KnownHosts []byte
	// Log is the path of what sshd writes.
	Log string

	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// StartSSH starts a server that keeps its keys in a folder. version is that of Git's protocol: 2, or 0 as with
// an sshd that has not been set up for Git.
func StartSSH(dir string, version int) (*SSHServer, error) {
	login, command, err := sshdCommand(dir)
	if err != nil {
		return nil, err
	}
	git, gitErr := fleet.Tool("git", "")
	hostKey, hostPublic, hostErr := NewSSHKey()
	identity, identityPublic, identityErr := NewSSHKey()
	if err := errors.Join(gitErr, hostErr, identityErr); err != nil {
		return nil, err
	}
	settings := fmt.Sprintf(`HostKey %[1]s/host_key
AuthorizedKeysFile %[1]s/authorized_keys
AuthenticationMethods publickey
StrictModes no
DisableForwarding yes
PermitTTY no
PermitUserRC no
SetEnv GIT_CONFIG_GLOBAL=%[2]s GIT_CONFIG_NOSYSTEM=1
ForceCommand %[3]s shell -c "$SSH_ORIGINAL_COMMAND"
`, dir, os.DevNull, git)
	if version == 2 {
		settings += "AcceptEnv GIT_PROTOCOL\n"
	}
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, "sshd_config"), []byte(settings), 0o600),
		os.WriteFile(filepath.Join(dir, "host_key"), hostKey, 0o600),
		os.WriteFile(filepath.Join(dir, "authorized_keys"), ssh.MarshalAuthorizedKey(identityPublic), 0o600),
	)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	ctx, stop := context.WithCancel(context.Background())
	s := &SSHServer{
		URL:        "ssh://" + login + "@" + address,
		Identity:   identity,
		KnownHosts: []byte(knownhosts.Line([]string{address}, hostPublic) + "\n"),
		Log:        filepath.Join(dir, "sshd.log"),
		listener:   listener,
		stop:       stop,
	}
	command = append(command, "-i", "-f", filepath.Join(dir, "sshd_config"), "-E", s.Log)
	s.running.Go(func() { s.accept(ctx, command) })
	return s, nil
}

// sshdCommand returns who may log in, and the command that runs sshd.
func sshdCommand(dir string) (login string, command []string, _ error) {
	sshd, err := fleet.Tool("sshd", "")
	if err != nil {
		return "", nil, err
	}
	if os.Getuid() != 0 {
		current, err := user.Current()
		if err != nil {
			return "", nil, err
		}
		return current.Username, []string{sshd}, nil
	}
	// For root, sshd needs an account and a folder of its own on the machine. So it runs as a made-up user instead.
	bwrap, err := fleet.Tool("bwrap", "")
	if err != nil {
		return "", nil, err
	}
	accounts := filepath.Join(dir, "passwd")
	err = os.WriteFile(accounts, []byte("git:*:1000:1000::"+dir+":/bin/sh\n"), 0o600)
	return "git", []string{
		bwrap, "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent",
		"--dev-bind", "/", "/", "--ro-bind", accounts, "/etc/passwd", sshd,
	}, err
}

func (s *SSHServer) accept(ctx context.Context, command []string) {
	for {
		connection, err := s.listener.Accept()
		if err != nil {
			return
		}
		socket, err := connection.(*net.TCPConn).File()
		connection.Close()
		if err != nil {
			continue
		}
		s.running.Go(func() {
			defer socket.Close()
			sshd := exec.CommandContext(ctx, command[0], command[1:]...)
			sshd.Stdin = socket
			sshd.Stdout = socket
			sshd.Stderr = os.Stderr
			_ = sshd.Run() // It fails whenever its client hangs up, and its log has any other cause.
		})
	}
}

// Stop ends the server and its connections.
func (s *SSHServer) Stop() {
	s.listener.Close()
	s.stop()
	s.running.Wait()
}

// Secret returns the data of a Secret for an Integration that reads from the server.
func (s *SSHServer) Secret() map[string][]byte {
	return map[string][]byte{"identity": s.Identity, "known_hosts": s.KnownHosts}
}

// NewSSHKey returns a private key as ssh-keygen writes one, and its public key.
func NewSSHKey() ([]byte, ssh.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, nil, err
	}
	key, err := ssh.NewPublicKey(public)
	return pem.EncodeToMemory(block), key, err
}
