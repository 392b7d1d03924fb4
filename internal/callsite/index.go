package callsite

import "sync/atomic"

// A key stands for a list of return addresses. With 128 bits, no two of a program's
// lists will have the same.
type key struct{ a, b uint64 }

const (
	blockSize = 32
	// numberBits count more stacks than maxBytes has room for.
	numberBits = 20
	numberMask = 1<<numberBits - 1
)

// An index finds stacks by their keys, without a lock. One writer at a time may add.
//
// With many stacks, a look-up is mostly a wait for memory. So the slots are small and
// hold no pointers for the collector to follow, and a few bits of the key in each
// spare a visit to the wrong stack.
type index struct {
	// slots is an open-addressed hash table that is at most half full. Each is 0, or
	// else a key's mark and a stack's number, counted from 1.
	slots  []atomic.Uint32
	blocks []*[blockSize]Stack
	count  atomic.Uint32
}

func newIndex(blocks int) *index {
	return &index{slots: make([]atomic.Uint32, 2*blocks*blockSize), blocks: make([]*[blockSize]Stack, blocks)}
}

func (k key) mark() uint32 { return uint32(k.a>>32) &^ numberMask }

func (x *index) stack(i uint32) *Stack { return &x.blocks[i/blockSize][i%blockSize] }

// find returns the stack with the key, or else the empty slot for it.
func (x *index) find(k key) (*Stack, *atomic.Uint32) {
	for i := k.b; ; i++ {
		slot := &x.slots[i&uint64(len(x.slots)-1)]
		entry := slot.Load()
		if entry == 0 {
			return nil, slot
		}
		if entry&^numberMask == k.mark() {
			if s := x.stack(entry&numberMask - 1); s.key == k {
				return s, nil
			}
		}
	}
}

// next returns the place for one more stack, which is found only after link.
func (x *index) next() *Stack {
	n := x.count.Load()
	if n%blockSize == 0 {
		x.blocks[n/blockSize] = new([blockSize]Stack)
	}
	return x.stack(n)
}

func (x *index) link() {
	n := x.count.Add(1)
	k := x.stack(n - 1).key
	_, slot := x.find(k)
	slot.Store(k.mark() | n)
}

// withRoom returns x, or a larger index of the same stacks if x is full.
func (x *index) withRoom() *index {
	if int(x.count.Load()) < len(x.blocks)*blockSize {
		return x
	}
	larger := newIndex(2 * len(x.blocks))
	copy(larger.blocks, x.blocks)
	for range x.count.Load() {
		larger.link()
	}
	return larger
}
