export { bindDriver } from './bind-driver.js';
