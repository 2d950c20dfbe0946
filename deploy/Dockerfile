# Caddy's official image, with ccguard and your other plugins. From the top of a clone:
#
#   docker build -f deploy/Dockerfile --build-arg WITH='--with github.com/caddy-dns/cloudflare' -t my-caddy .
ARG CADDY_VERSION=2.11.9

FROM caddy:${CADDY_VERSION}-builder AS builder
ARG WITH
COPY . /src/ccguard
RUN xcaddy build --with github.com/ccguard/ccguard@v0.0.0=/src/ccguard $WITH --output /usr/bin/caddy

FROM caddy:${CADDY_VERSION}
COPY --from=builder /usr/bin/caddy /usr/bin/caddy
