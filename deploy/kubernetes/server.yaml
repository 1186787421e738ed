apiVersion: v1
kind: Service
metadata:
  name: hone-server
spec:
  selector: {app.kubernetes.io/name: hone-server}
  ports:
    - {name: grpc, port: 7711}
    - {name: https, port: 7712}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hone-server
spec:
  replicas: 1 # A log has one server.
  serviceName: hone-server
  selector:
    matchLabels: {app.kubernetes.io/name: hone-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hone-server}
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
        - name: server
          image: hone
          args:
            - serve
            - --db=/data/hone.db
            - --listen=0.0.0.0:7711
            - --http=0.0.0.0:7712
            - --token-file=/secrets/client.token
            - --worker-token-file=/secrets/worker.token
            - --tls-cert=/secrets/server.crt
            - --tls-key=/secrets/server.key
          ports:
            - {name: grpc, containerPort: 7711}
            - {name: https, containerPort: 7712}
          # The kubelet's gRPC probe does not speak TLS.
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
          # /healthz also fails while the server is full, which a restart would not mend.
          livenessProbe:
            tcpSocket: {port: https}
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 8Gi} # Reading a large upload takes most of this.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: log, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: hone-server}
  volumeClaimTemplates:
    - metadata:
        name: log
      spec:
        accessModes: [ReadWriteOnce] # SQLite needs a block device, not a network file system.
        resources:
          requests: {storage: 20Gi}
