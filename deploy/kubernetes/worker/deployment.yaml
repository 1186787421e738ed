# What each folder under pools/ starts from.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hone-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app.kubernetes.io/name: hone-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hone-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 7711
        fsGroup: 7711
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: hone
          args:
            - worker
            - --server=hone-server:7711
            - --token-file=/secrets/worker.token
            - --tls-ca=/secrets/ca.crt
            - --alive-file=/tmp/alive
            # Pods cannot see each other's claims on cores. The kubelet pins them instead.
            - --no-pin
          # Equal whole numbers get cores of their own under the kubelet's static CPU manager. With its option
          # full-pcpus-only, 2 is both threads of one core.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          livenessProbe:
            exec:
              command: [sh, -c, 'test -n "$(find /tmp/alive -mmin -2)"']
            initialDelaySeconds: 30
            periodSeconds: 60
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: hone-worker}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
