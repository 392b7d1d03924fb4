package servers

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) { Main(m) }

func TestTLSIsUsedOnlyWhenAskedFor(t *testing.T) {
	encrypted := map[*Kind]string{
		Postgres: "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
		MariaDB:  "SELECT variable_value <> '' FROM information_schema.session_status WHERE variable_name = 'Ssl_cipher'",
	}
	for _, d := range Drivers {
		t.Run(d.Name, func(t *testing.T) {
			target := Shared(t, d.Kind).NewDatabase(t)
			for _, want := range []bool{false, true} {
				var got bool
				require.NoError(t, d.Open(t, target.WithTLS(want)).QueryRow(encrypted[d.Kind]).Scan(&got))
				assert.Equal(t, want, got)
			}
		})
	}
}

func TestKillEndsTheSession(t *testing.T) {
	for _, d := range Drivers {
		t.Run(d.Name, func(t *testing.T) {
			s := Shared(t, d.Kind)
			conn, err := d.Open(t, s.NewDatabase(t)).Conn(t.Context())
			require.NoError(t, err)
			defer conn.Close()
			d.Kill(t, s, d.SessionID(t, conn))
			assert.Error(t, conn.PingContext(t.Context()))
		})
	}
}

func TestPgBouncerSharesOneSessionBetweenClients(t *testing.T) {
	target := Start(t, PgBouncer, "default_pool_size=1").NewDatabase(t)
	assert.Equal(t, PQ.SessionID(t, PQ.Open(t, target)), PQ.SessionID(t, PQ.Open(t, target.WithTLS(true))))
}

func TestMissingServerNamesItsPackage(t *testing.T) {
	_, err := newServer(&Kind{program: "no-such-server", debianPackage: "its-package"}, nil)
	var missing *missingError
	require.ErrorAs(t, err, &missing)
	assert.ErrorContains(t, err, "apt-get install its-package")
}

func TestServerDoesNotOutliveAKilledTestBinary(t *testing.T) {
	const childMark = "SQLKEEP_SERVERS_CHILD"
	if os.Getenv(childMark) != "" {
		s := Shared(t, Postgres)
		pidFile, err := os.ReadFile(s.path(dataDir, "postmaster.pid"))
		require.NoError(t, err)
		pid, _, _ := strings.Cut(string(pidFile), "\n")
		_, err = os.Stdout.WriteString(pid + " " + s.dir + "\n")
		require.NoError(t, err)
		time.Sleep(time.Minute)
		return
	}
	_, err := Postgres.find(Postgres.program)
	check(t, err)
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childMark+"=1")
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	pid, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	require.DirExists(t, dir)

	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())

	assert.Eventually(t, func() bool {
		_, err := os.Stat(dir)
		// Where nothing adopts orphans, the server stays listed as a zombie.
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		return os.IsNotExist(err) && (status == nil || strings.Contains(string(status), "zombie"))
	}, 20*time.Second, 20*time.Millisecond)
}
