package otelkeep_test

import (
	"database/sql"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
)

const semconv = "db.client.connection."

func register(t *testing.T, provider metric.MeterProvider, db *sql.DB) metric.Registration {
	t.Helper()
	registration, err := otelkeep.Register(provider, sqlkeep.PoolOf(db))
	require.NoError(t, err)
	return registration
}

func readerOf(t *testing.T, db *sql.DB) sdk.Reader {
	t.Helper()
	reader := sdk.NewManualReader()
	register(t, sdk.NewMeterProvider(sdk.WithReader(reader)), db)
	return reader
}

func collect(t *testing.T, reader sdk.Reader) map[string]metricdata.Metrics {
	t.Helper()
	var data metricdata.ResourceMetrics
	assert.NoError(t, reader.Collect(t.Context(), &data))
	byName := map[string]metricdata.Metrics{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			byName[m.Name] = m
		}
	}
	return byName
}

func useTime(t *testing.T, reader sdk.Reader) metricdata.HistogramDataPoint[float64] {
	t.Helper()
	h, _ := collect(t, reader)[semconv+"use_time"].Data.(metricdata.Histogram[float64])
	if len(h.DataPoints) == 0 {
		return metricdata.HistogramDataPoint[float64]{}
	}
	return h.DataPoints[0]
}

func TestHistogramsEqualThePoolsEvenAtTheBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, sqlkeep.Config{LeakThreshold: sqlkeep.Off})
		pool, reader := sqlkeep.PoolOf(db), readerOf(t, db)
		buckets := pool.Stats().Hold.Buckets
		for _, past := range []time.Duration{0, time.Nanosecond} {
			for repeats := 1; repeats <= 30; repeats++ {
				for _, b := range buckets[:len(buckets)-1] {
					for range repeats {
						hold(t, db, b.Max+past)
					}
				}
				want, got := pool.Stats().Hold, useTime(t, reader)
				require.Equal(t, want.Count, got.Count)
				require.InEpsilon(t, want.Sum.Seconds(), got.Sum, 1e-9)
				require.Len(t, got.BucketCounts, len(want.Buckets))
				for i, b := range want.Buckets {
					require.Equal(t, b.Count, got.BucketCounts[i], "up to %v, after %d repeats", b.Max, repeats)
				}
			}
		}
	})
}

func TestEveryReaderSeesEachDurationOnce(t *testing.T) {
	const holds = 2000
	db := open(t, sqlkeep.Config{})
	cumulative := sdk.NewManualReader()
	delta := sdk.NewManualReader(sdk.WithTemporalitySelector(sdk.DeltaTemporalitySelector))
	register(t, sdk.NewMeterProvider(sdk.WithReader(cumulative), sdk.WithReader(delta)), db)

	var deltas uint64
	var readers sync.WaitGroup
	for range holds / 10 {
		readers.Go(func() { useTime(t, cumulative) })
		readers.Go(func() { deltas += useTime(t, delta).Count })
		for range 10 {
			hold(t, db, 0)
		}
		readers.Wait()
	}
	assert.EqualValues(t, holds, useTime(t, cumulative).Count)
	assert.EqualValues(t, holds, deltas+useTime(t, delta).Count)
}

func TestFiguresThatNeedLimitAppearWithIt(t *testing.T) {
	db := open(t, sqlkeep.Config{})
	reader := readerOf(t, db)
	hold(t, db, 0)
	without := collect(t, reader)

	limited, err := sqlkeep.Limit(db, sqlkeep.Limits{})
	require.NoError(t, err)
	require.NoError(t, limited.Ping())
	with := collect(t, reader)

	for name, want := range map[string]struct {
		unit       string
		needsLimit bool
	}{
		"count": {"{connection}", false}, "create_time": {"s", false}, "use_time": {"s", false},
		"max": {"{connection}", true}, "idle.max": {"{connection}", true}, "idle.min": {"{connection}", true},
		"pending_requests": {"{request}", true}, "timeouts": {"{timeout}", true}, "wait_time": {"s", true},
	} {
		assert.Equal(t, want.unit, with[semconv+name].Unit, name)
		assert.Equal(t, want.needsLimit, without[semconv+name].Data == nil, name)
	}
}

func TestPoolsAreToldApartAndUnregisteredSingly(t *testing.T) {
	reader := sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	first := register(t, provider, open(t, sqlkeep.Config{Name: "db"}))
	register(t, provider, open(t, sqlkeep.Config{Name: "db"}))
	pools := func() (names []string) {
		for _, point := range collect(t, reader)["sqlkeep.connection.leaks"].Data.(metricdata.Sum[int64]).DataPoints {
			name, _ := point.Attributes.Value(semconv + "pool.name")
			names = append(names, name.AsString())
		}
		return names
	}
	assert.ElementsMatch(t, []string{"db", "db-2"}, pools())

	require.NoError(t, first.Unregister())
	assert.Equal(t, []string{"db-2"}, pools())
}

func TestANilPoolIsRefused(t *testing.T) {
	_, err := otelkeep.Register(nil, nil)
	assert.ErrorContains(t, err, "otelkeep: the pool is nil")
}
