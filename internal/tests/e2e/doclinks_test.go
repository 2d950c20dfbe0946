package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	docsLink        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	docsHeading     = regexp.MustCompile(`(?m)^#+ (.+)`)
	docsPunctuation = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range docsPages(t) {
		for _, link := range docsLink.FindAllStringSubmatch(docsRead(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			} else if link[2] != "" && !slices.Contains(docsAnchors(docsRead(t, target)), link[2]) {
				t.Errorf("%s: %s has no heading #%s", filepath.Base(page), filepath.Base(target), link[2])
			}
		}
	}
}

func docsAnchors(text string) (anchors []string) {
	for _, heading := range docsHeading.FindAllStringSubmatch(text, -1) {
		anchors = append(anchors, strings.ReplaceAll(docsPunctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}
