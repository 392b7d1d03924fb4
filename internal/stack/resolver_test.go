package stack

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFunctionNamesReadAsInSource(t *testing.T) {
	for full, want := range map[string]string{
		"main.main":                                "main.main",
		"example.com/shop/orders.(*Repo).List":     "orders.Repo.List",
		"example.com/shop/orders.Repo.List.func1":  "orders.Repo.List.func1",
		"example.com/shop/orders.(*Set[...]).Add":  "orders.Set.Add",
		"example.com/orders/v2.Find[...]":          "orders.Find",
		"example.com/api/v1.Get":                   "v1.Get",
		"example.com/shop/orders%2ev3.(*Repo).Get": "orders.v3.Repo.Get",
	} {
		assert.Equal(t, want, shortName(splitFunc(full)))
	}
}

func TestFullCacheStillNamesEveryFrameRightly(t *testing.T) {
	var pc [1]uintptr
	runtime.Callers(1, pc[:])
	r := NewResolver([]string{"example.com/skipped"})
	for offset := range uintptr(4 << cacheBits) {
		require.Equal(t, pc[0]-offset, r.frame(pc[0]-offset).pc)
	}
	assert.Equal(t, "stack.TestFullCacheStillNamesEveryFrameRightly", r.frame(pc[0]).Func)
}
