package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// readPosts is how many of the posts of seed.php are asked for.
const readPosts = 5000

var (
	wordpressSearch  = &route{target: "/?s=term{any}", want: "term{any}", whole: endsPage}
	wordpressComment = &route{
		target: "/wp-comments-post.php", ids: readPosts, redirect: true, want: "#comment-",
		form: "comment_post_ID={id}&author=Reader&email=reader{any}%40site.example&comment=Remark+{any}",
	}
	wordpress = &application{
		start: startWordPress,
		pages: []*route{{target: "/posts/{id}/", ids: readPosts, want: "End of post {id}.", whole: endsPage}},
		assets: []*route{
			asset("/wp-content/themes/twentytwentyone/style.css?ver=1.7", "Twenty Twenty-One"),
			asset("/wp-content/themes/twentytwentyone/assets/css/print.css?ver=1.7", "@media print"),
			asset("/wp-content/themes/twentytwentyone/assets/js/responsive-embeds.js?ver=1.7", "iframe"),
			asset("/wp-includes/css/dist/block-library/style.min.css?ver=6.1", ".wp-block"),
		},
		calls: []*route{{target: "/wp-json/wp/v2/posts/{id}", ids: readPosts, accept: acceptAny, want: "End of post {id}."}},
		forms: []*route{wordpressComment},
	}
)

// fpmConfig has as many workers as Debian's pool may.
const fpmConfig = `[global]
error_log = %q
[site]
listen = %q
pm = static
pm.max_children = 5
clear_env = no
`

func startWordPress(h host) string {
	seed, err := os.ReadFile(h.testdata("wordpress/seed.php"))
	h.must(err)
	seeded := h.cached("blog", string(seed), func(data string) { seedWordPress(h, data) })
	// Comments go into a copy.
	data, dir := h.TempDir(), h.TempDir()
	h.must(os.CopyFS(data, os.DirFS(seeded)))
	_, env := startMariaDB(h, data)

	socket := filepath.Join(dir, "fpm.sock")
	config := testbed.WriteFile(h, filepath.Join(dir, "fpm.conf"), fmt.Sprintf(fpmConfig, filepath.Join(dir, "fpm.log"), socket))
	h.start(testbed.Command{
		Path: h.installed("debian/usr/sbin/php-fpm8.2"), Env: env,
		Args: append(phpOptions(h), "--nodaemonize", "--force-stderr", "--allow-to-run-as-root", "--fpm-config", config),
	})
	return h.serveFastCGI(socket, h.installed("debian/usr/share/wordpress"), `
		set $script /index.php;
		if ($uri = /wp-comments-post.php) { set $script $uri; }
		fastcgi_param SCRIPT_NAME $script;
		fastcgi_param SCRIPT_FILENAME $document_root$script;`)
}

func phpOptions(h host) []string {
	options := []string{"-n"}
	for _, setting := range []string{
		"extension_dir=" + h.installed("debian/usr/lib/php/20220829"),
		"zend_extension=opcache", "extension=mysqlnd", "extension=mysqli", "extension=ctype",
		"display_errors=0", "log_errors=1", "output_buffering=4096", "allow_url_fopen=0",
	} {
		options = append(options, "-d", setting)
	}
	return options
}

// startMariaDB also returns the environment in which PHP finds it. It has no
// accounts, since its only socket is in a private folder.
func startMariaDB(h host, data string) (*testbed.Process, []string) {
	dir := h.TempDir()
	socket := filepath.Join(dir, "db.sock")
	db := h.start(testbed.Command{
		Path: h.installed("debian/usr/sbin/mariadbd"), Env: []string{h.debianEnv()},
		Args: []string{
			"--no-defaults", "--basedir=" + h.installed("debian/usr"), "--datadir=" + data, "--tmpdir=" + dir, "--socket=" + socket,
			"--skip-networking", "--skip-grant-tables", fmt.Sprint("--user=", os.Getuid()),
			"--innodb-log-file-size=16M", "--innodb-buffer-pool-size=256M", "--innodb-flush-log-at-trx-commit=2",
		},
	})
	db.WaitLog("ready for connections")
	return db, []string{h.debianEnv(), "DB_SOCKET=" + socket}
}

func seedWordPress(h host, data string) {
	db, env := startMariaDB(h, data)
	php := exec.Command(h.installed("debian/usr/bin/php8.2"),
		append(phpOptions(h), h.testdata("wordpress/seed.php"), h.installed("debian/usr/share/wordpress"))...)
	php.Env = env
	// WordPress reports its failures with an exit status of 0.
	if output, err := php.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "seeded\n") {
		h.Fatalf("seeding WordPress: %v\n%s", err, output)
	}
	h.must(db.Stop())
}
