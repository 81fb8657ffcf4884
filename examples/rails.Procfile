# Rails and Sidekiq, with lines as JSON for a log collector.

log-format = json
env = RAILS_LOG_TO_STDOUT=1

release: bin/rails db:prepare

web: bundle exec puma --port $PORT
    ready = http://127.0.0.1:$PORT/up
    health = http://127.0.0.1:$PORT/up
    critical = true

# Sidekiq's own 25 s for a stop fit within the default stop-timeout.
worker[x${SIDEKIQ_PROCESSES:-1}]: bundle exec sidekiq

sessions[@30 4 * * *]: bin/rails db:sessions:trim
    timeout = 10m
