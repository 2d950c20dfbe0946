# Lines for a `protect` block: a share of the origin for each search engine, which is known
# by the addresses that it publishes. ccguard downloads those, and keeps them up to date.
reserve 5% {
	listed client_ip https://developers.google.com/static/crawling/ipranges/common-crawlers.json
}
reserve 2% {
	listed client_ip https://www.bing.com/toolbox/bingbot.json
}
reserve 1% {
	listed client_ip https://search.developer.apple.com/applebot.json
}
reserve 1% {
	listed client_ip https://duckduckgo.com/duckduckbot.json
}
