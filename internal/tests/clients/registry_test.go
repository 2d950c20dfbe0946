package clients

import (
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"sync"
)

// newRegistry returns as much of a container registry as pushing and pulling the image "app" needs.
func newRegistry() http.Handler {
	var mu sync.Mutex
	stored := map[string][]byte{} // uploads by id, blobs by digest, manifests by tag
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v2/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /v2/app/{kind}/{name}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		content, ok := stored[r.PathValue("name")]
		mu.Unlock()
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json") // a blob's is not read
		_, _ = w.Write(content)
	})
	write := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client checks digests
		name := cmp.Or(r.PathValue("name"), rand.Text())
		mu.Lock()
		defer mu.Unlock()
		stored[cmp.Or(r.URL.Query().Get("digest"), name)] = append(stored[name], body...)
		w.Header().Set("Location", "/v2/app/blobs/uploads/"+name)
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusCreated)
		} else {
			w.WriteHeader(http.StatusAccepted)
		}
	}
	for _, pattern := range []string{
		"POST /v2/app/blobs/uploads/", "PATCH /v2/app/blobs/uploads/{name}", "PUT /v2/app/blobs/uploads/{name}", "PUT /v2/app/manifests/{name}",
	} {
		mux.HandleFunc(pattern, write)
	}
	return mux
}
