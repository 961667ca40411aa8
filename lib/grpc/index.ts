export { breakwaterGrpc } from './grpc.interceptor.js';
