# The .deb and the .rpm. deploy/build fills bin/dist and sets the variables.
name: ccguard
version: ${PACKAGE_VERSION}
version_schema: none
arch: ${ARCH}
section: web
maintainer: ccguard's maintainers
description: |-
  Stops HTTP floods at Caddy, Envoy and other proxies
  It has the ccguard command, and a Caddy with the ccguard module as ccguard-caddy.
umask: 0o022
rpm:
  buildhost: localhost
overrides:
  deb: { depends: [passwd] }
  rpm: { depends: [/usr/sbin/groupadd] }
scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
contents:
  - { src: "bin/dist/${ARCH}/ccguard", dst: /usr/bin/ccguard, expand: true }
  - { src: "bin/dist/${ARCH}/caddy", dst: /usr/bin/ccguard-caddy, expand: true }

  - { dst: /etc/ccguard, type: dir }
  - { src: deploy/ccguard.conf, dst: /etc/ccguard/ccguard.conf, type: config|noreplace, file_info: &readable { mode: 0o644 } }
  - { src: testdata/examples/recommended.conf, dst: /etc/ccguard/recommended.conf, type: config|noreplace, file_info: *readable }
  - { src: testdata/examples/hop.Caddyfile, dst: /etc/ccguard/hop.Caddyfile, type: config|noreplace, file_info: *readable }

  - { src: deploy/systemd/*, dst: /usr/lib/systemd/system/, file_info: *readable }
  - { src: bin/dist/manual, dst: /usr/share/doc/ccguard, type: tree }

  - { src: bin/dist/completions/bash, dst: /usr/share/bash-completion/completions/ccguard }
  - { src: bin/dist/completions/fish, dst: /usr/share/fish/vendor_completions.d/ccguard.fish }
  - { src: bin/dist/completions/zsh, dst: /usr/share/zsh/vendor-completions/_ccguard, packager: deb }
  - { src: bin/dist/completions/zsh, dst: /usr/share/zsh/site-functions/_ccguard, packager: rpm }
