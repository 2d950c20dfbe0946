<?php
// Installs WordPress, whose folder is the argument, with enough text that a search is expensive.
const POSTS = 6000, PARAGRAPHS = 12, WORDS = 70;

(new mysqli('localhost', 'wordpress', '', '', 0, getenv('DB_SOCKET')))->query('CREATE DATABASE wordpress');
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = 'site.example';
require $argv[1] . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('Drill', 'editor', 'editor@site.example', false);
$wp_rewrite->set_permalink_structure('/posts/%post_id%/');
$wp_rewrite->flush_rules(false);

mt_srand(1);
$words = array_map(fn() => substr(str_shuffle('aabcdeeefghiilmnooprssttu'), 0, mt_rand(3, 9)), range(0, 4999));
$paragraph = fn() => '<p>' . implode(' ', array_map(fn() => $words[mt_rand(0, 4999)], range(1, WORDS))) . ".</p>\n";
$wpdb->query('START TRANSACTION');
$wpdb->query("DELETE FROM $wpdb->posts");
for ($id = 1; $id <= POSTS; $id++) {
    $date = gmdate('Y-m-d H:i:s', 1500000000 + 3600 * $id);
    $wpdb->insert($wpdb->posts, [
        'ID' => $id, 'post_author' => 1, 'post_title' => "Post $id", 'post_name' => "post-$id",
        'post_content' => implode(array_map($paragraph, range(1, PARAGRAPHS))) . "<p>End of post $id.</p>",
        'post_date' => $date, 'post_date_gmt' => $date, 'post_modified' => $date, 'post_modified_gmt' => $date,
    ]) or exit(1);
}
$wpdb->query('COMMIT');
$wpdb->query("ANALYZE TABLE $wpdb->posts");
echo "seeded\n";
