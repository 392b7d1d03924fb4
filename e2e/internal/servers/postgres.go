package servers

import (
	"bytes"
	"os"
)

// Postgres trusts the superuser "postgres". It logs to [Server.Output], or with logging_collector=on to
// files in [Server.LogDir].
var Postgres = &Kind{
	name:          "PostgreSQL",
	debianPackage: "postgresql",
	account:       "postgres",
	killSignal:    "QUIT",
	program:       "postgres",
	installer:     "initdb",
	admin:         postgresProtocol,

	installArgs: func(s *Server) []string {
		return []string{"-D", s.path(dataDir), "-U", "postgres", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"}
	},
	configure: func(s *Server) ([]string, error) {
		settings := append([]string{
			"listen_addresses=" + loopback,
			"port=" + s.port,
			"unix_socket_directories=",
			"max_connections=320",
			"shared_buffers=32MB",
			"fsync=off",
			"full_page_writes=off",
			"ssl=on",
			"ssl_cert_file=" + s.path(certFile),
			"ssl_key_file=" + s.path(keyFile),
			"log_directory=" + s.LogDir(),
		}, s.settings...)
		return append([]string{"-D", s.path(dataDir)}, prefixed("--", settings)...), nil
	},
	// The output will not do, since the logging collector takes it over.
	ready: func(s *Server, _ string) bool {
		status, err := os.ReadFile(s.path(dataDir, "postmaster.pid"))
		return err == nil && bytes.Contains(status, []byte("\nready"))
	},
}
