# ccguard in front of one application. First: docker load -i dist/ccguard_*_amd64.oci.tar
services:
  ccguard:
    image: localhost/ccguard
    pull_policy: never
    environment:
      CCGUARD_UPSTREAM: app:80
      # Behind a proxy or a CDN, name its networks, or all clients count as one:
      # CCGUARD_TRUSTED_PROXIES: 172.16.0.0/12
    ports: ["8080:8081"]
    volumes: ["state:/var/lib/ccguard"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  # Your application. It publishes no port, or floods could go round ccguard.
  app:
    image: nginx
    restart: unless-stopped

volumes:
  state:
