// Firefox's preferences. Under Marionette it turns off updates and most of its
// other calls home by itself, but only once it has started.
user_pref("app.normandy.enabled", false);
user_pref("app.update.disabledForTesting", true);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.newtab.preload", false);
user_pref("browser.region.network.url", "");
user_pref("browser.safebrowsing.downloads.remote.enabled", false);
user_pref("browser.startup.page", 0);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("datareporting.usage.uploadEnabled", false);
user_pref("dom.push.connection.enabled", false);
user_pref("extensions.getAddons.cache.enabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("network.trr.mode", 5);
user_pref("services.settings.server", "data:,#remote-settings-dummy/v1");

// No name is looked up, and whatever is not for a test's site goes to the test's own proxy, which refuses it.
user_pref("network.dns.forceResolve", "127.0.0.1");
user_pref("network.dns.native_https_query", false);
user_pref("network.proxy.type", 2);
user_pref("network.proxy.autoconfig_url", "data:,function FindProxyForURL(url, host) { return dnsDomainIs(host, '.test') ? 'DIRECT' : 'PROXY {proxy}' }");
user_pref("network.proxy.allow_bypass", false);
user_pref("network.proxy.failover_direct", false);
user_pref("dom.security.https_first", false);

user_pref("marionette.port", {port});
user_pref("browser.download.alwaysOpenPanel", false);
// Starting a process for each site would take most of the tests' time.
user_pref("fission.webContentIsolationStrategy", 0);
user_pref("dom.ipc.processCount", 1);
user_pref("dom.ipc.processPrelaunch.enabled", false);
