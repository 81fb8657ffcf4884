# The image of compose/ as a Deployment, beside a PostgreSQL whose Service is named db.
#
#   kubectl create secret generic visits --from-file=db_password=compose/db_password
#   kubectl apply -f kubernetes.yaml
#   kubectl exec deploy/visits -- /tend status
#
# This manifest is not tested on a cluster.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: visits
spec:
  # Each replica runs its own release and its own cron jobs.
  replicas: 1
  selector:
    matchLabels: {app: visits}
  template:
    metadata:
      labels: {app: visits}
    spec:
      # A few seconds more than the Procfile's stop-timeout.
      terminationGracePeriodSeconds: 25
      securityContext:
        runAsNonRoot: true
        runAsUser: 33
        runAsGroup: 33
        fsGroup: 33
      containers:
        - name: app
          image: visits # under the name that it has in your registry
          ports:
            - containerPort: 8000
          env:
            - {name: PGHOST, value: db}
            - {name: PGPASSWORD_FILE, value: /run/secrets/visits/db_password}
            - {name: TEND_LOG_FORMAT, value: json}
          # No traffic until the database answers, release has run and web is ready.
          readinessProbe:
            exec: {command: [/tend, health]}
            periodSeconds: 5
            timeoutSeconds: 5
          # tend restarts a daemon that fails, so this only checks that tend answers.
          livenessProbe:
            exec: {command: [/tend, status]}
            timeoutSeconds: 5
          resources:
            limits: {memory: 256Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/visits, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: visits, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
