package sqlkeep

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/envvar"
	"github.com/sqlkeep/sqlkeep/internal/metrics"
	"github.com/sqlkeep/sqlkeep/internal/session"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

const never = metrics.Never

// zeroIfOff returns d or its default, and 0 for Off.
func zeroIfOff(d, fallback time.Duration) time.Duration {
	return min(max(cmp.Or(d, fallback), 0), never)
}

func checkDuration(field string, d time.Duration) error {
	if d < 0 && d != Off {
		return fmt.Errorf("sqlkeep: %s is %v: use a positive duration, 0 for the default or sqlkeep.Off", field, d)
	}
	return nil
}

// settings is a checked Config, with the environment applied.
type settings struct {
	Config
	fromEnv     []string // the names of the fields that it has set
	limitsInEnv []string // those that it has for Limit
	tags        sqltext.Tags

	queryTimeout, slowQuery, leakThreshold time.Duration // with defaults, and never for off
}

const (
	defaultConnectTimeout = 2 * time.Minute
	defaultReconnectWait  = 5 * time.Second
	defaultLeakThreshold  = 30 * time.Second
)

var (
	tagKey      = regexp.MustCompile(`^[A-Za-z0-9_]+$`)
	limitFields = sync.OnceValue(envvar.Fields[Limits])
	plainFields = sync.OnceValue(envvar.Fields[Config])
)

func newSettings(cfg Config) (*settings, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	fromEnv, err := envvar.Apply(&cfg, plainFields())
	if err != nil {
		return nil, err
	}
	limitsInEnv, err := envvar.Apply(&Limits{}, limitFields())
	if err != nil {
		return nil, err
	}
	if cfg.Application == "" {
		cfg.Application = cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), programName())
	}
	cfg.Name = cmp.Or(cfg.Name, cfg.Application)

	tags := []*sqltext.Tag{sqltext.NewTag("application", cfg.Application)}
	for _, key := range slices.Sorted(maps.Keys(cfg.Tags)) {
		tags = append(tags, sqltext.NewTag(key, cfg.Tags[key]))
	}
	return &settings{
		Config: cfg.clone(), fromEnv: fromEnv, limitsInEnv: limitsInEnv, tags: sqltext.Tags{}.With(tags...),
		queryTimeout:  session.Resolve(cfg.QueryTimeout, never),
		slowQuery:     session.Resolve(cfg.SlowQuery, never),
		leakThreshold: session.Resolve(cfg.LeakThreshold, defaultLeakThreshold),
	}, nil
}

// clone returns a copy that the application can no longer change.
func (cfg *Config) clone() Config {
	c := *cfg
	c.OnConnect, c.OnReuse = slices.Clone(c.OnConnect), slices.Clone(c.OnReuse)
	c.Tags, c.SkipPackages, c.Interceptors = maps.Clone(c.Tags), slices.Clone(c.SkipPackages), slices.Clone(c.Interceptors)
	return c
}

// isDefault reports whether nothing but the name is set.
func (cfg *Config) isDefault() bool { return reflect.DeepEqual(*cfg, Config{Name: cfg.Name}) }

func programName() string {
	if len(os.Args) == 0 {
		return "unknown"
	}
	return strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
}

func (cfg *Config) check() error {
	for _, f := range plainFields() {
		if d, ok := reflect.TypeAssert[time.Duration](envvar.In(cfg, f)); ok {
			if err := checkDuration("Config."+f.Name, d); err != nil {
				return err
			}
		}
	}
	for key := range cfg.Tags {
		if !tagKey.MatchString(key) {
			return fmt.Errorf("sqlkeep: Config.Tags has the key %q: use letters, digits and _", key)
		}
	}
	for _, f := range []struct {
		name string
		list []string
	}{{"SkipPackages", cfg.SkipPackages}, {"OnConnect", cfg.OnConnect}, {"OnReuse", cfg.OnReuse}} {
		if i := slices.IndexFunc(f.list, func(s string) bool { return strings.TrimSpace(s) == "" }); i >= 0 {
			return fmt.Errorf("sqlkeep: Config.%s[%d] is empty: remove it", f.name, i)
		}
	}
	for i, in := range cfg.Interceptors {
		if in == nil {
			return fmt.Errorf("sqlkeep: Config.Interceptors[%d] is nil: remove it", i)
		}
	}
	return nil
}

// A Setting is one field of a pool's [Config] or [Limits].
type Setting struct {
	// Value is as a variable would have it, but "set" in place of SQL.
	Name, Value string
	FromEnv     bool
}

// Settings returns the plain settings that are in force.
func (p *Pool) Settings() (list []Setting) {
	cfg := p.pool.Config
	cfg.Name = p.Name()
	defaults := map[string]string{
		"ValidateAfter": session.DefaultValidateAfter.String(), "ValidateTimeout": session.LastResort.String(), "ValidateQuery": "off",
		"ConnectTimeout": defaultConnectTimeout.String(), "ReconnectWait": defaultReconnectWait.String(),
		"LeakThreshold": defaultLeakThreshold.String(), "KeepAlive": session.DefaultKeepAlive.String(),
	}
	if views := p.pool.monitor.Views(); len(views) > 0 { // some drivers get less
		s := views[0].Session
		if !s.Validates() {
			cfg.ValidateAfter = Off
		}
		if !s.KeepsAlive() {
			cfg.KeepAlive = Off
		}
		if s.Traits.Embedded {
			cfg.MaxIdleTime, cfg.MaxLifetime = Off, Off
		}
	}
	for _, f := range plainFields() {
		name, field := f.Name, envvar.In(&cfg, f)
		value := fmt.Sprint(field)
		switch d, isDuration := reflect.TypeAssert[time.Duration](field); {
		case field.IsZero() && defaults[name] != "":
			value = defaults[name]
		case isDuration && d <= 0:
			value = "off"
		case name == "ValidateQuery" && value != "":
			value = "set"
		}
		list = append(list, Setting{name, value, slices.Contains(p.pool.fromEnv, name)})
	}
	if l := p.pool.limit.Load(); l != nil {
		stats, timeout := p.Stats(), "off"
		if l.acquireTimeout > 0 {
			timeout = l.acquireTimeout.String()
		}
		for i, value := range []string{fmt.Sprint(stats.MaxConns), fmt.Sprint(stats.MinConns), timeout} {
			name := limitFields()[i].Name
			list = append(list, Setting{name, value, slices.Contains(l.fromEnv, name)})
		}
	}
	return list
}
