# Django and Celery, with Redis as the broker.
# It is written for Debian 12's Django, gunicorn, Celery and Redis.
#
# Tasks get a minute to finish, so give the container more: docker run --stop-timeout 65

stop-timeout = 60s
user = www-data
secret = DJANGO_SECRET_KEY
mkdir = /data

redis: redis-server --bind 127.0.0.1 --save ''
    ready = exec redis-cli ping

release: python3 manage.py migrate --noinput

# With --preload, gunicorn is not ready until the application has been imported.
web[x2]: gunicorn project.wsgi --preload
    after = redis
    listen = :8000
    ready = notify
    # Django answers 400 unless the Host is in ALLOWED_HOSTS.
    health = http://127.0.0.1:8000/admin/login/ Host:${SITE_HOST:-localhost}
    # After five restarts in a row, the container stops.
    critical = true
    max-restarts = 5

worker: celery -A project worker --concurrency ${CELERY_CONCURRENCY:-4}
    after = redis

# Set RUN_BEAT=true in one replica only.
beat[x$RUN_BEAT]: celery -A project beat --schedule /data/celerybeat
    after = redis
