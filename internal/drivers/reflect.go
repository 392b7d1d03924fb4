package drivers

import (
	"reflect"
	"unsafe"
)

// maxLayers ends the walk through wrappers that refer to each other.
const maxLayers = 16

// Layers returns x and the wrappers beneath it, outermost first. A value counts
// as a wrapper if exactly one of its fields holds a T. The walk ends at a
// driver from the table.
func Layers[T any](x T) []T {
	layers := []T{x}
	for len(layers) < maxLayers && !Known(x) {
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
func Inside[T any](x any) (inner T, ok bool) {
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

// field follows a path of field names, exported or not, to a T.
func field[T any](v reflect.Value, path ...string) (x T, ok bool) {
	if v = fieldValue(v, path...); !v.IsValid() {
		return x, false
	}
	return reflect.TypeAssert[T](v)
}

func fieldValue(v reflect.Value, path ...string) reflect.Value {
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

// toStruct returns the addressable struct that v is or points to, or the zero
// Value.
func toStruct(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	if !v.CanAddr() {
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		return addressable
	}
	return v
}

// expose lifts reflect's ban on using an unexported field.
func expose(f reflect.Value) reflect.Value {
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}
