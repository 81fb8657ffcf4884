# nginx and php-fpm, with a queue and a scheduler.
# It is written for Debian 12's nginx, PHP, beanstalkd and Laravel 8, and is not
# tested with the web pages of a whole Laravel application.
#
# Laravel reads its own .env, which www-data can often write. nginx and php-fpm start as
# root, and tend refuses to give root the variables of such a file. So start tend with:
#
#   ENTRYPOINT ["/tend", "start", "-e", "none"]
#
# The image also needs:
#   - an nginx site for the application in site.conf.in, with "listen ${PORT};"
#     and its logs at /dev/stdout and /dev/stderr;
#   - in the pool, clear_env = no for the container's variables to reach PHP, and
#     catch_workers_output = yes for its errors to reach the log.

dir = /var/www/app
user = www-data
secret = APP_KEY DB_PASSWORD

release: php artisan migrate --force
    mkdir = /var/www/app/storage

# Both masters start as root, and run their workers as www-data.
fpm: php-fpm8.2 --nodaemonize --force-stderr
    user = root
    mkdir = /run/php
    ready = unix:/run/php/php8.2-fpm.sock

web: nginx -g 'daemon off;'
    user = root
    template = /etc/nginx/site.conf.in /etc/nginx/sites-available/default
    after = fpm
    port = ${PORT:-80}
    health = http://127.0.0.1:$PORT/up

beanstalkd: beanstalkd -l 127.0.0.1 -b /var/lib/beanstalkd
    user = beanstalkd
    mkdir = /var/lib/beanstalkd
    ready = tcp://127.0.0.1:11300

# Laravel's own worker is a daemon. It exits 0 after an hour, and is restarted.
queue[x${QUEUE_WORKERS:-2}]: php artisan queue:work beanstalkd --max-time=3600
    after = beanstalkd

# A plain script can be a worker too: it reads the body of one beanstalkd job from stdin.
thumbnails[x2]: php scripts/thumbnail.php
    after = beanstalkd
    tube = thumbnails
    on-exit = 75:release
    max-tries = 5

scheduler[@* * * * *]: php artisan schedule:run
    overlap = allow
