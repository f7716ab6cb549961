USER root
ENV KUBECONFIG=/episode/kubeconfig
COPY sidecar /sidecar
