package servers

import (
	"path/filepath"
	"slices"
	"strings"
)

// MariaDB admits "root" without a password. With slow_query_log=1 it writes slow.log in [Server.LogDir],
// and with general_log=1 general.log.
var MariaDB = &Kind{
	name:          "MariaDB",
	debianPackage: "mariadb-server",
	account:       "mysql",
	killSignal:    "KILL",
	program:       "mariadbd",
	installer:     "mariadb-install-db",
	admin:         mysqlProtocol,

	installArgs: func(s *Server) []string {
		return append(mariadbStorage(s), "--auth-root-authentication-method=normal", "--skip-test-db")
	},
	configure: func(s *Server) ([]string, error) {
		settings := []string{
			"bind_address=" + loopback,
			"port=" + s.port,
			"socket=" + s.path("socket"),
			"max_connections=320",
			// Tests break connections on purpose, which would otherwise get the host blocked.
			"max_connect_errors=4294967295",
			"character_set_server=utf8mb4",
			"ssl_cert=" + s.path(certFile),
			"ssl_key=" + s.path(keyFile),
			"slow_query_log_file=" + filepath.Join(s.LogDir(), "slow.log"),
			"general_log_file=" + filepath.Join(s.LogDir(), "general.log"),
		}
		return slices.Concat(mariadbStorage(s), prefixed("--", settings), prefixed("--", s.settings)), nil
	},
	ready: func(_ *Server, output string) bool { return strings.Contains(output, "ready for connections") },
}

func mariadbStorage(s *Server) []string {
	return []string{
		"--no-defaults", // must come first
		"--datadir=" + s.path(dataDir),
		// A starting server deletes the temporary tables that it finds, its neighbours' too.
		"--tmpdir=" + s.dir,
		"--skip-name-resolve",
		"--debug-no-sync",
		"--innodb-buffer-pool-size=32M",
		"--innodb-log-file-size=8M",
		"--innodb-flush-method=nosync",
		"--innodb-flush-log-at-trx-commit=2",
		"--innodb-use-native-aio=0",
	}
}
