# nginx and php-fpm, with a queue and a scheduler. The names are Debian 12's.
#
# The image also needs:
#   - an nginx site for the application, with its logs at /dev/stdout and /dev/stderr;
#   - in php-fpm.conf, process_control_timeout = 20s, or QUIT cuts requests short;
#   - in the pool, clear_env = no for the container's variables to reach PHP, and
#     catch_workers_output = yes for its errors to reach the log.

dir = /var/www/app

release: php artisan migrate --force
    user = www-data

fpm: php-fpm8.2 --nodaemonize --force-stderr
    ready = unix:/run/php/php8.2-fpm.sock
    # QUIT lets requests finish. Each master passes it on to its own workers.
    stop-signal = QUIT
    signal-target = leader

nginx: nginx -g 'daemon off;'
    after = fpm
    health = http://127.0.0.1/up
    stop-signal = QUIT
    signal-target = leader

beanstalkd: beanstalkd -l 127.0.0.1 -b /var/lib/beanstalkd
    user = beanstalkd
    ready = tcp://127.0.0.1:11300

# Laravel's own worker is a daemon. It exits 0 after an hour, and is restarted.
queue[x${QUEUE_WORKERS:-2}]: php artisan queue:work beanstalkd --max-time=3600
    user = www-data
    after = beanstalkd

# A plain script can be a worker too: it reads one job from stdin.
thumbnails[x2]: php scripts/thumbnail.php
    user = www-data
    after = beanstalkd
    tube = thumbnails
    on-exit = 75:release
    max-tries = 5

scheduler[@* * * * *]: php artisan schedule:run
    user = www-data
    overlap = allow
