<?php
define('DB_NAME', 'wordpress');
define('DB_USER', 'wordpress');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:' . getenv('DB_SOCKET'));
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', 'http://site.example');
define('WP_SITEURL', WP_HOME);
define('WP_DEFAULT_THEME', 'twentytwentyone');
$table_prefix = 'wp_';

// Nothing leaves the machine.
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
define('WP_HTTP_BLOCK_EXTERNAL', true);
require_once ABSPATH . 'wp-includes/plugin.php';
add_filter('pre_http_request', fn() => new WP_Error('http_request_not_executed', 'HTTP is off.'));
add_filter('pre_wp_mail', fn() => true);
// These would look up the commenter's address.
add_filter('notify_moderator', fn() => false, 99);
add_filter('notify_post_author', fn() => false, 99);

// Every commenter has the proxy's address.
add_filter('comment_flood_filter', fn() => false, 99);

require_once ABSPATH . 'wp-settings.php';
