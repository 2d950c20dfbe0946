// Mesh reads Istio's mesh config from standard input, and fails on any field that its schema lacks.
package main

import (
	"io"
	"log"
	"os"

	"google.golang.org/protobuf/encoding/protojson"
	mesh "istio.io/api/mesh/v1alpha1"
	"sigs.k8s.io/yaml"
)

func main() {
	text, err := io.ReadAll(os.Stdin)
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	if err == nil {
		err = protojson.Unmarshal(text, new(mesh.MeshConfig))
	}
	if err != nil {
		log.Fatal(err)
	}
}
