# Rails and Sidekiq, with lines as JSON for a log collector.
# It needs a route for /up, which Rails has from 7.1 on, and the gem activerecord-session_store for db:sessions:trim.
#
# Sidekiq gives its jobs 25 s at a stop, so give the container more: docker run --stop-timeout 30

log-format = json
user = www-data
secret = SECRET_KEY_BASE
env = RAILS_LOG_TO_STDOUT=${RAILS_LOG_TO_STDOUT:-1}
env = REDIS_URL=${REDIS_URL:-redis://${REDIS_HOST:-redis}:6379}
mkdir = tmp/pids tmp/cache

release: bin/rails db:prepare

web: bundle exec puma --port $PORT
    ready = http://127.0.0.1:$PORT/up
    health = http://127.0.0.1:$PORT/up
    critical = true

worker[x${SIDEKIQ_PROCESSES:-1}]: bundle exec sidekiq
    after = $REDIS_URL

sessions[@30 4 * * *]: bin/rails db:sessions:trim
    timeout = 10m
    unhealthy-after = 3
