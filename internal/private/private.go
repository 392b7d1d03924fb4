// Package private reaches what other packages do not export: the layers beneath
// a wrapper, and fields by their names. Every look-up checks the type, and
// reports failure instead of guessing.
package private

import (
	"context"
	"reflect"
	"unsafe"
)

// maxLayers ends the walk through wrappers that refer to each other.
const maxLayers = 16

// Layers returns x and the wrappers beneath it, outermost first, down to one for
// which last is true. A value counts as a wrapper if exactly one of its fields
// holds a T.
func Layers[T any](x T, last func(T) bool) []T {
	layers := []T{x}
	for len(layers) < maxLayers && !last(x) {
		next, ok := Inside[T](x)
		if !ok {
			break
		}
		x = next
		layers = append(layers, x)
	}
	return layers
}

// Inside returns the one T among the fields of the struct x.
func Inside[T, X any](x X) (inner T, ok bool) {
	v := toStruct(reflect.ValueOf(x))
	if !v.IsValid() {
		return inner, false
	}
	want, found := reflect.TypeFor[T](), 0
	for i := range v.NumField() {
		// The type comes first: any other field may be changing under a lock.
		switch f := v.Field(i); {
		case f.Kind() == reflect.Struct && reflect.PointerTo(f.Type()).Implements(want):
			inner, _ = reflect.TypeAssert[T](expose(f).Addr())
			found++
		case f.Type().Implements(want) && !f.IsZero():
			inner, _ = reflect.TypeAssert[T](expose(f))
			found++
		}
	}
	return inner, found == 1
}

// Field follows a path of field names, exported or not. The result can be set,
// and is the zero Value if the path leads nowhere.
func Field(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		if v = toStruct(v); !v.IsValid() {
			break
		}
		if v = v.FieldByName(name); !v.IsValid() {
			break
		}
		v = expose(v)
	}
	return v
}

// Get returns the value at path, if it is a T.
func Get[T any](v reflect.Value, path ...string) (x T, ok bool) {
	if v = Field(v, path...); !v.IsValid() {
		return x, false
	}
	return reflect.TypeAssert[T](v)
}

// Pointer returns the address of the field at path, or nil unless that is a T or
// has T as its underlying type.
func Pointer[T any](v reflect.Value, path ...string) *T {
	want := reflect.TypeFor[*T]()
	if v = Field(v, path...); !v.IsValid() || !v.Addr().CanConvert(want) {
		return nil
	}
	p, _ := reflect.TypeAssert[*T](v.Addr().Convert(want))
	return p
}

// Identical reports whether two contexts are copies of one. Unlike ==, it
// cannot panic on a type that is not comparable.
func Identical(a, b context.Context) bool {
	type words struct{ kind, value unsafe.Pointer } // an array would be compared by a call
	return *(*words)(unsafe.Pointer(&a)) == *(*words)(unsafe.Pointer(&b))
}

// Bind sets *to to the function f, and reports whether their types are the same,
// with an unsafe.Pointer in F for any pointer.
func Bind[F any](to *F, f reflect.Value) bool {
	want, got := reflect.TypeFor[F](), f.Type()
	if want.NumIn() != got.NumIn() || want.NumOut() != got.NumOut() {
		return false
	}
	fits := func(want, got reflect.Type) bool {
		return want == got || want.Kind() == reflect.UnsafePointer && got.Kind() == reflect.Pointer
	}
	for i := range want.NumIn() {
		if !fits(want.In(i), got.In(i)) {
			return false
		}
	}
	for i := range want.NumOut() {
		if !fits(want.Out(i), got.Out(i)) {
			return false
		}
	}
	reflect.NewAt(got, unsafe.Pointer(to)).Elem().Set(f)
	return true
}

// toStruct returns the addressable struct that v is or points to, or the zero
// Value.
func toStruct(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch {
	case v.Kind() != reflect.Struct:
		return reflect.Value{}
	case v.CanAddr():
		return v
	}
	return Copy(v).Elem()
}

// Copy returns a pointer to a shallow copy of v.
func Copy(v reflect.Value) reflect.Value {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}

// expose lifts reflect's ban on using an unexported field.
func expose(f reflect.Value) reflect.Value {
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}
