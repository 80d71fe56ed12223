export { type Holding, revokeStreamingLeases } from '../../context/holding.js';
