import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Body, Controller, Param, Post } from '@nestjs/common';
import { ApiCreatedResponse, ApiProperty, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { Pooled, UsePooled } from 'nestjs-pool';
import { Connection } from '../nest/fakes.js';
import { startApp } from '../nest/start-app.js';

class Order {
  @ApiProperty()
  item!: string;
}

const DECORATORS = {
  Post: () => Post(':shop'),
  Api: () => ApiCreatedResponse({ description: 'The order' }),
  UsePooled: () => UsePooled('db'),
};

async function documentOf(controller) {
  const { app } = await startApp('Express', { controllers: [controller] });
  return SwaggerModule.createDocument(app, new DocumentBuilder().build());
}

/** `order` lists the method's decorators from the top down. */
function ordersController(order: string, ...onClass: ClassDecorator[]) {
  const bottomUp = order.split(' ').reverse();

  @applyDecorators(Controller('orders'), ...onClass)
  class Orders {
    @applyDecorators(...bottomUp.map((name) => DECORATORS[name]()))
    async place(
      @Param('shop') _shop: string,
      @Pooled('db') _db: Connection,
      @Body() _order: Order,
    ) {}
  }
  return Orders;
}

function expectTheWholeOperation({ paths, components }: any) {
  expect(paths['/orders/{shop}'].post).toEqual({
    operationId: 'Orders_place',
    tags: ['Orders'],
    parameters: [{ name: 'shop', in: 'path', required: true, schema: { type: 'string' } }],
    requestBody: {
      required: true,
      content: { 'application/json': { schema: { $ref: '#/components/schemas/Order' } } },
    },
    responses: { 201: { description: 'The order' } },
  });
  expect(Object.keys(components.schemas)).toEqual(['Order']);
}

describe('Swagger documents the body and the operationId, and not the pooled parameter', () => {
  it.each([
    'UsePooled Post Api',
    'UsePooled Api Post',
    'Post UsePooled Api',
    'Api UsePooled Post',
    'Post Api UsePooled',
    'Api Post UsePooled',
  ])('with the decorators in the order %s', async (order) => {
    expectTheWholeOperation(await documentOf(ordersController(order)));
  });

  it('with @UsePooled on the class', async () => {
    expectTheWholeOperation(await documentOf(ordersController('Post Api', UsePooled('db'))));
  });

  it('with @UsePooled on a class that inherits the route', async () => {
    class Base {
      @Post(':shop')
      @DECORATORS.Api()
      async place(
        @Param('shop') _shop: string,
        @Pooled('db') _db: Connection,
        @Body() _order: Order,
      ) {}
    }
    @Controller('orders')
    @UsePooled('db')
    class Orders extends Base {}

    expectTheWholeOperation(await documentOf(Orders));
  });
});
