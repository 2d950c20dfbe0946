package caddymodule

import (
	"net/http"
	"reflect"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"

	"github.com/ccguard/ccguard/internal/requests/respond"
)

var headersPackage = reflect.TypeFor[headers.Handler]().PkgPath()

// keepFromHeaderDirectives gives a refusal's vital headers the last word, and
// lets the site's `header` lines do all else.
//
// A deferred `header` wraps the ResponseWriter, and edits the header after we
// have written it. So a keeper goes beneath the last such wrapper. Its type is
// not exported, but the field that leads on from it is.
func keepFromHeaderDirectives(w http.ResponseWriter, reply *respond.Reply) {
	var last reflect.Value
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		if v := reflect.Indirect(reflect.ValueOf(w)); v.Kind() == reflect.Struct && v.Type().PkgPath() == headersPackage {
			last = v.FieldByName("ResponseWriterWrapper")
		}
		w = wrapper.Unwrap()
	}
	if !last.IsValid() {
		return
	}
	if link, ok := reflect.TypeAssert[*caddyhttp.ResponseWriterWrapper](last); ok {
		link.ResponseWriter = &keeper{caddyhttp.ResponseWriterWrapper{ResponseWriter: link.ResponseWriter}, reply.Vital()}
	}
}

// keeper sets its fields as the header is written.
type keeper struct {
	caddyhttp.ResponseWriterWrapper
	fields []respond.Field
}

func (k *keeper) WriteHeader(status int) {
	for _, f := range k.fields {
		k.Header().Set(f.Name, f.Value)
	}
	k.ResponseWriter.WriteHeader(status)
}
