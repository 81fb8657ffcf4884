# Django and Celery. Tasks get a minute to finish, so give the container more:
# docker run --stop-timeout 65

stop-timeout = 60s
user = app

redis: redis-server --bind 127.0.0.1 --save ''
    ready = exec redis-cli ping

release: python manage.py migrate --noinput

# With --preload, gunicorn is not ready until the application has been imported.
web[x2]: gunicorn project.wsgi --preload
    after = redis
    listen = :8000
    ready = notify
    # With max-restarts, critical retries before it ends the container.
    critical = true
    max-restarts = 5

worker: celery -A project worker --concurrency ${CELERY_CONCURRENCY:-4}
    after = redis
    # The master drains its pool. A TERM to the whole group would cut tasks short.
    signal-target = leader

# Set RUN_BEAT=true in one replica only.
beat[x$RUN_BEAT]: celery -A project beat --schedule /tmp/celerybeat
    after = redis
